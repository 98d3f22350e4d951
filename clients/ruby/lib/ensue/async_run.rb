# frozen_string_literal: true

module Ensue
  # One run that the engine has asked for, from its first line to its reply.
  class AsyncRun
    attr_reader :transaction

    # The exception with which the handler has failed.
    attr_reader :error

    def initialize(request, worker)
      @request = request
      @transaction = RunTransaction.new(request['open'], request['values']) { worker.send_message({ op: 'turn', id: }) }
    end

    def id = @request['id']

    # Runs the handler, and returns the reply.
    def perform
      event = Event.read(@request['event'])
      run = Run.new(@request['handler'], event, :async, attempt: @request['attempt'], backfill: @request['backfill'])
      in_executor { Tracing.continuing(event.attributes) { transaction.with_connection { transact(_1, run) } } }
    rescue Exception => e # rubocop:disable Lint/RescueException
      failure(e, event ? 'error' : 'decode')
    end

    private

    def in_executor(&) = defined?(Rails.application) && Rails.application ? Rails.application.executor.wrap(&) : yield

    def transact(database, run)
      database.guarded(run.handler) do |guard|
        follow_ups = run.perform(database, guard)
        transaction.check_before_commit
        Inline.new(database).run(follow_ups)
      end
      { op: 'done', opened: transaction.opened? }
    rescue Later => e
      transaction.committed? ? raise : { op: 'later', seconds: e.seconds }
    end

    def failure(error, kind)
      if transaction.refusal || transaction.cancelled?
        return { op: 'unopened', message: Error.describe(transaction.refusal || error) }
      end

      @error = error
      report = Error.report(error, kind)
      ActiveRecord::Base.logger&.error("The handler #{@request['handler']} failed: #{report[:backtrace]}")
      # What fails after the commit is an `after_commit` callback. The event is done all the same.
      transaction.committed? ? { op: 'done', opened: true } : { op: 'failed', **report }
    end
  end
end
