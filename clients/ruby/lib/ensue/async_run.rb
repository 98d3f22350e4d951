# frozen_string_literal: true

module Ensue
  # One run that the engine has asked for. It is one ActiveRecord transaction, which ActiveRecord begins only at the
  # first query.
  class AsyncRun
    # Puts a run between its thread and the adapter. Only a worker's process has this.
    module Hooks
      def begin_db_transaction
        run = Thread.current.thread_variable_get(:ensue_async_run)
        run ? run.begin_transaction(self) { super } : super
      end

      # ActiveRecord calls this before each query.
      def materialize_transactions
        Thread.current.thread_variable_get(:ensue_async_run)&.check(self)
        super
      end
    end

    # The exception with which the handler has failed.
    attr_reader :error

    def initialize(request, worker)
      @request = request
      @worker = worker
      @lock = Mutex.new
      @turn = Queue.new
      @opened = false
    end

    def id = @request['id']

    # Runs the handler, and returns the reply.
    def perform
      event = Event.read(@request['event'])
      in_executor { with_connection { Tracing.continuing(event.attributes) { transact(event) } } }
    rescue Exception => e # rubocop:disable Lint/RescueException
      failure(e, event ? 'error' : 'decode')
    end

    # Begins the transaction with the block, and makes the engine's opening statement its first.
    def begin_transaction(connection)
      return yield if @opened || !connection.equal?(@connection)

      driver = connection.raw_connection
      wait_for_turn if Driver.sqlite?(driver)
      @lock.synchronize { @driver = driver if check(connection) }
      refusing do
        yield
        Driver.execute(driver, *@request.values_at('open', 'values'))
      end
      @opened = true
    end

    # Ends the run unless it may use this connection. ActiveRecord replaces a connection that has failed, and what the
    # handler then wrote would commit by itself.
    def check(connection)
      return true unless connection.pool.equal?(@pool)
      raise RunEnded, 'the run has been ended, and may no longer use the database' if @cancelled || @refusal
      raise RunEnded, "the run's transaction has been lost with its connection" unless connection.equal?(@connection)

      true
    end

    def give_turn = @turn.close

    def mark_cancelled
      @cancelled = true
      give_turn
    end

    # Ends the connection of a cancelled run, and frees its place in the pool. Another thread than the run's calls this.
    def end_connection
      @lock.synchronize do
        Driver.finish(@driver) if @driver
        @pool.remove(@connection) if @connection
      end
    end

    private

    def in_executor(&) = defined?(Rails.application) && Rails.application ? Rails.application.executor.wrap(&) : yield

    def with_connection
      @pool = Database.pool
      connection = refusing { @pool.respond_to?(:lease_connection) ? @pool.lease_connection : @pool.connection }
      connection.class.prepend(Hooks) unless connection.is_a?(Hooks)
      @lock.synchronize { @connection = connection }
      Thread.current.thread_variable_set(:ensue_async_run, self)
      yield
    ensure
      release(connection)
    end

    def release(connection)
      Thread.current.thread_variable_set(:ensue_async_run, nil)
      @lock.synchronize { @connection = @driver = nil }
      connection&.throw_away! if @cancelled || @refusal
      @pool&.release_connection
    end

    def transact(event)
      run = Run.new(@request['handler'], event, :async, attempt: @request['attempt'], backfill: @request['backfill'])
      @connection.transaction do
        follow_ups = run.perform
        check(@connection)
        raise Error, Run::IGNORED_ERROR if @opened && !Driver.can_commit?(@driver)

        Inline.new(Database.new(@connection)).run(follow_ups)
      end
      { op: 'done', opened: @opened }
    rescue Later => e
      { op: 'later', seconds: e.seconds }
    end

    def wait_for_turn
      @worker.send_message({ op: 'turn', id: })
      @turn.pop
    end

    # Notes an error of the connection or of the opening statement. It ends the run even if the handler rescues it.
    def refusing
      yield
    rescue StandardError => e
      @refusal = e
      raise RunEnded, "the run's transaction cannot be opened: #{e.message}"
    end

    def failure(error, kind)
      return { op: 'unopened', message: Error.describe(@refusal || error) } if @refusal || @cancelled

      @error = error
      report = Error.report(error, kind)
      ActiveRecord::Base.logger&.error("The handler #{@request['handler']} failed: #{report[:backtrace]}")
      { op: 'failed', **report }
    end
  end
end
