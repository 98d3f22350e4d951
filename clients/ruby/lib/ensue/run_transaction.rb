# frozen_string_literal: true

module Ensue
  # The connection and the transaction of one async run. ActiveRecord begins the transaction only at the first query.
  class RunTransaction
    attr_reader :pool

    # The error of the connection or of the opening statement. It ends the run even if the handler rescues it.
    attr_reader :refusal

    # The block asks the engine for the run's turn to write to SQLite.
    def initialize(sql, values, &ask_for_turn)
      @opening = [sql, values]
      @ask_for_turn = ask_for_turn
      @lock = Mutex.new
      @turn = Queue.new
      @opened = @committed = @cancelled = false
    end

    def opened? = @opened

    def committed? = @committed

    def cancelled? = @cancelled

    # Takes a connection for the block, and puts this transaction between it and the calling thread.
    def with_connection
      @pool = Database.pool
      connection = refusing { @pool.respond_to?(:lease_connection) ? @pool.lease_connection : @pool.connection }
      RunHooks.install(connection)
      @lock.synchronize { @connection = connection }
      RunHooks.current = self
      yield Database.new(connection)
    ensure
      release(connection)
    end

    # Fails unless a commit would store all that the handler has written.
    def check_before_commit
      check(@connection)
      raise Error, Run::IGNORED_ERROR if @opened && !Driver.can_commit?(@driver)
    end

    # Begins the transaction with the block, and makes the engine's opening statement its first.
    def begin_transaction(connection)
      return yield if @opened || !connection.equal?(@connection)

      driver = connection.raw_connection
      wait_for_turn if Driver.sqlite?(driver)
      @lock.synchronize { @driver = driver if check(connection) }
      refusing do
        yield
        open_run(driver, connection.ensue_guard)
      end
    end

    def note_commit(connection)
      @committed = true if connection.equal?(@connection)
    end

    # Ends the run unless it may use this connection. ActiveRecord replaces a connection that has failed, and a handler
    # may reconnect. What the handler then wrote would commit by itself.
    def check(connection)
      return true if @committed || !connection.pool.equal?(@pool)
      raise RunEnded, 'the run has been ended, and may no longer use the database' if @cancelled || @refusal
      raise RunEnded, "the handler has lost or ended its run's transaction" unless still_in_transaction?(connection)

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

    def open_run(driver, guard)
      sql, values = @opening
      Driver.execute(driver, [sql, *guard.declare(:transaction)].join('; '), values)
      @opened = true
      guard.watch(driver)
    end

    def still_in_transaction?(connection)
      connection.equal?(@connection) && (@opened ? Driver.in_transaction?(@driver) : connection.transaction_open?)
    end

    def release(connection)
      RunHooks.current = nil
      @lock.synchronize { @connection = @driver = nil }
      connection&.throw_away! if @cancelled || @refusal
      @pool&.release_connection
    end

    def wait_for_turn
      @ask_for_turn.call
      @turn.pop
    end

    def refusing
      yield
    rescue StandardError => e
      @refusal = e
      raise RunEnded, "the run's transaction cannot be opened: #{e.message}"
    end
  end
end
