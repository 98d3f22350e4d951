# frozen_string_literal: true

module Ensue
  # Publishes events, and sets and cancels timers, in the application's own transaction.
  module Publishing
    OPTIONS = %i[sequence expected_version mode refuse_deferral].freeze

    # Stores an event, and runs its sync handlers. It takes an event's fields, and the options of `publish_all`.
    def publish(type, **given) = publish_all([{ type:, **given.except(*OPTIONS) }], **given.slice(*OPTIONS))

    # Stores several events with one statement: in order, and all or none. Each is a hash of `type`, and of any of
    # `stream`, `data`, `id`, `source`, `correlation_id`, `causation_id` and `attributes`.
    #
    # `mode` overrides the mode of every handler, or as a hash, of those that it names.
    def publish_all(events, sequence: 'main', expected_version: nil, mode: nil, refuse_deferral: false)
      request = Request.publish(events, sequence, expected_version, mode)
      return Published.new([], [], []) if request[:events].empty?
      if Run.current && (mode || refuse_deferral)
        raise InvalidEvent, "a handler's events get their sync handlers when it has returned, so give them no mode"
      end

      Database.with { |database| database.atomic { append(database, request, refuse_deferral) } }
    end

    # Sets a timer, which publishes the event `at:` a time or `after:` a delay. It also takes an event's fields,
    # `sequence`, `timer`, `keep_earlier` and `latest`. Returns whether it has replaced a timer that had yet to fire.
    def schedule(type, **given) = call_in_savepoint('schedule', Request.schedule({ type:, **given }))['replaced']

    # Cancels a timer, and returns whether it had yet to fire.
    def cancel(timer) = call_in_savepoint('cancel', { timer: Request.field(:timer, timer, :text) })['cancelled']

    private

    def call_in_savepoint(verb, request) = Database.with { |database| database.atomic { database.call(verb, request) } }

    def append(database, request, refuse_deferral)
      answer = database.call('publish', request)
      events = answer['events'].map { PublishedEvent.new(**_1.transform_keys(&:to_sym)) }
      stored = with_sync_handlers(request, events, answer['sync'])
      inline = Inline.new(database, refuse_deferral:)
      Run.current ? Run.current.follow_with(stored) : inline.run(stored)
      Published.new(events, inline.ran, inline.deferred)
    end

    def with_sync_handlers(request, events, sync)
      request[:events].zip(events).filter_map do |sent, event|
        next if event.duplicate || sync.fetch(sent[:type]).empty?

        identity = { id: event.id, source: event.source, sequence: request[:sequence], type: sent[:type] }
        Inline::Stored.new(identity, sent[:stream], sync.fetch(sent[:type]))
      end
    end
  end
end
