# frozen_string_literal: true

module Ensue
  # One call of a handler.
  class Run
    IGNORED_ERROR = "the handler's transaction cannot commit, since the handler has ended it or has ignored an error " \
                    'of the database; put a statement that may fail in a savepoint'

    def self.current = CurrentRun.get

    # `mode` is :sync or :async, and `attempt` counts from 1.
    attr_reader :handler, :event, :mode, :attempt

    def initialize(handler, event, mode, attempt: 1, backfill: false)
      @handler = handler
      @event = event
      @mode = mode
      @attempt = attempt
      @backfill = backfill
      @follow_ups = []
    end

    def backfill? = @backfill

    # Notes events that the run has published. Their sync handlers wait until it has returned, to keep the order.
    def follow_with(stored) = @follow_ups.concat(stored)

    # Calls the handler, and returns what it has published.
    def perform(database, guard)
      database.open_to_fibers do
        guard.call_handler { CurrentRun.with(self) { Declarations.handlers.fetch(handler).new.call(event) } }
      end
      @follow_ups
    rescue ActiveRecord::Rollback
      # The transaction around the run would swallow it, and the run would seem to have succeeded.
      raise Error, 'the handler raised ActiveRecord::Rollback; return to finish, or raise another error to fail'
    end

    # Calls the handler in a transaction that has its receipt already.
    def perform_in(database, guard)
      driver = database.connection.raw_connection
      guard.watch(driver)
      perform(database, guard).tap { raise Error, IGNORED_ERROR unless Driver.can_commit?(driver) }
    end
  end
end
