# frozen_string_literal: true

module Ensue
  # An event in the log. `data` is its parsed JSON, with strings as keys, and `json` is that JSON as it was published.
  Event = Struct.new(
    :type, :stream, :data, :id, :source, :sequence, :version, :position, :time, :recorded_at, :correlation_id,
    :causation_id, :attributes, :json, keyword_init: true
  ) do
    # Makes an event of what the engine or the database has sent.
    def self.read(sent)
      fields = sent.transform_keys(&:to_sym).slice(*members)
      times = fields.slice(:time, :recorded_at).transform_values { Values.time(_1) }
      new(**fields, **times, data: Values.parse(sent['data']), json: sent['data'], attributes: sent['attributes'] || {})
    end
  end

  # What became of one event. A duplicate has the version of the event that was stored before.
  PublishedEvent = Struct.new(:id, :source, :version, :duplicate, keyword_init: true)

  # A sync handler's run on one event.
  InlineRun = Struct.new(:handler, :event_id)

  # A sync handler that has left an event to the worker.
  Deferral = Struct.new(:handler, :event_id, :reason)

  # The result of a publish.
  Published = Struct.new(:events, :ran, :deferred)
end
