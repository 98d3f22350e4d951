# frozen_string_literal: true

module Ensue
  # Runs sync handlers, each in a savepoint of the publisher's transaction, where it also writes its receipt.
  #
  # The worker follows the log in either mode, and skips what has a receipt. So whatever is not run here is run there.
  class Inline
    MAX_DEPTH = 10
    # How many times a run may lose a race for a stream's version before that counts as a failure.
    FREE_RACES = 10

    # An event of the open transaction, and the handlers that are to be sync for it.
    Stored = Struct.new(:identity, :stream, :sync)

    attr_reader :ran, :deferred

    def initialize(database, refuse_deferral: false)
      @database = database
      @refuse_deferral = refuse_deferral
      @ran = []
      @deferred = []
    end

    # Runs the sync handlers of some events, and of the events that those publish, oldest event first.
    def run(events, depth = 0)
      return self if events.empty?

      follow_ups = events.flat_map do |stored|
        ((Declarations.handlers.keys & stored.sync) | stored.sync.sort).flat_map { handle(_1, stored, depth) }
      end
      run(follow_ups, depth + 1)
    end

    private

    # Runs or defers one handler, and returns what it has published.
    def handle(name, stored, depth)
      raise Error, "a chain of sync handlers is over #{MAX_DEPTH} events deep at #{name}" if depth > MAX_DEPTH

      outcome = Declarations.handlers.key?(name) ? try_inline(name, stored) : 'not_in_this_process'
      case outcome
      when Array then ran << InlineRun.new(name, stored.identity[:id])
      when String then defer(name, stored, outcome.to_sym)
      end
      outcome.is_a?(Array) ? outcome : []
    end

    def defer(name, stored, reason)
      raise Deferred.new(name, reason) if @refuse_deferral

      deferred << Deferral.new(name, stored.identity[:id], reason)
    end

    # Returns what the run has published, or the reason to defer it, or nil if the event is no longer there.
    def try_inline(name, stored, free_races = FREE_RACES)
      @database.guarded(name) { claim_and_run(name, stored, _1) }
    rescue Later
      'asked_for_later'
    rescue StandardError => e
      # A publisher may go on after HandlerFailed, but after these it must run its whole transaction again.
      raise if e.is_a?(ActiveRecord::TransactionRollbackError) || e.is_a?(TransactionEnded)
      raise HandlerFailed.new(name, e) unless e.is_a?(WrongVersion) && free_races.positive?

      try_inline(name, stored, free_races - 1)
    end

    def claim_and_run(name, stored, guard)
      claim = @database.call('claim', claim_request(name, stored))
      return claim['deferred'] unless claim.key?('event')

      Run.new(name, Event.read(claim['event']), :sync).perform_in(@database, guard)
    end

    def claim_request(name, stored)
      declared = Declarations.handlers.fetch(name).declared
      order = declared.fetch('key', []).empty? ? 'stream' : 'key'
      order = nil if declared['ordered'] == false
      stored.identity.merge(handler: name, order:, hash: Zlib.crc32(stored.stream.to_s))
    end
  end
end
