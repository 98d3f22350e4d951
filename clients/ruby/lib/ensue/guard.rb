# frozen_string_literal: true

module Ensue
  # Keeps a handler from ending its transaction, since a commit would store the receipt with only a part of the work.
  #
  # PostgreSQL runs the query of a cursor WITH HOLD at the commit. So a run declares one whose query fails, and closes
  # it when the handler has returned. A rollback cannot be refused there, so the statements after it are made to fail.
  #
  # SQLite asks an authorizer about each statement that it compiles, and that can refuse both a commit and a rollback.
  class Guard
    # The planner would evaluate a plainer failure, such as a division by zero, as soon as the cursor was declared.
    FAILING_QUERY = "SELECT pg_catalog.current_setting('Ensue: a handler must not end its transaction')"
    NO_SUCH_CURSOR = '34000'
    SQLITE_TRANSACTION = 22

    # Sends the cursor's statements with those that begin and end the run, so that they take no round trips.
    module Adapter
      attr_accessor :ensue_guard

      def create_savepoint(name = current_savepoint_name)
        declare = ensue_guard&.declare(name)
        declare ? execute("SAVEPOINT #{name}; #{declare}", 'TRANSACTION') : super
      end

      def release_savepoint(name = current_savepoint_name)
        ensue_guard&.close(name, "RELEASE SAVEPOINT #{name}") || super
      end

      # If this failed, ActiveRecord would discard the connection, and its errors would hide the cause.
      def exec_rollback_to_savepoint(*) = (super unless ensue_guard&.savepoints_lost?)

      def commit_db_transaction = ensue_guard&.close(:transaction, 'COMMIT') || super

      # ActiveRecord calls this before each query.
      def materialize_transactions
        ensue_guard&.check
        super
      end
    end

    def self.install(connection) = (connection.class.prepend(Adapter) unless connection.is_a?(Adapter))

    # Gives a guard to a block that begins and ends a run's transaction or savepoint.
    def self.around(connection, handler)
      install(connection)
      outer = connection.ensue_guard
      # The savepoints that ActiveRecord has put off are no part of the run, and must not get its cursor.
      connection.materialize_transactions if connection.transaction_open?
      yield connection.ensue_guard = new(connection, handler)
    ensure
      connection.ensue_guard = outer
    end

    def initialize(connection, handler)
      @connection = connection
      @handler = handler
      @depth = connection.open_transactions
    end

    # Returns the statement that declares the cursor, if this is the run's own savepoint or transaction on PostgreSQL.
    def declare(scope)
      return if @scope || @connection.adapter_name == 'SQLite'

      @scope = scope
      "DECLARE ensue_run_#{@depth} NO SCROLL CURSOR WITH HOLD FOR #{FAILING_QUERY}"
    end

    # Closes the cursor and runs the statement, if that ends the cursor's scope after the handler has returned.
    def close(scope, statement)
      return if @thread || scope != @scope

      @scope = :closed
      @connection.execute("CLOSE ensue_run_#{@depth}; #{statement}", 'TRANSACTION')
    rescue ActiveRecord::StatementInvalid => e
      # There is no cursor if the handler has begun another transaction.
      raise Driver.error_code(e.cause) == NO_SUCH_CURSOR ? TransactionEnded.new(@handler) : e
    end

    # Names the driver's connection, once its transaction has begun. That may be before the handler's call or during it.
    def watch(driver)
      @driver = driver
      authorize if @thread
    end

    # Calls the handler with the block, and fails if it has tried to end the transaction.
    def call_handler
      @thread = Thread.current
      authorize
      yield
    rescue Exception => e # rubocop:disable Lint/RescueException
      raise
    ensure
      finish(e)
    end

    # Keeps the handler's next statement from committing by itself, if the transaction has ended.
    def check
      return unless @thread && @driver && Driver.idle?(@driver)

      @ended = true
      raise TransactionEnded, @handler if Driver.sqlite?(@driver)

      begin_failed_transaction
    end

    def savepoints_lost?
      check
      @savepoints_lost
    end

    private

    def finish(error)
      check unless Driver.sqlite?(@driver)
      @thread = nil
      @driver.authorizer = @earlier_authorizer if Driver.sqlite?(@driver) && !@driver.closed?
      raise TransactionEnded.new(@handler, error) if ended?(error)
    end

    def ended?(error)
      case error
      # An interrupt or an exit of the publisher's process must go on.
      when SignalException, SystemExit then false
      # ActiveRecord's own `commit_transaction` ends a sync run's savepoint, which the database does not refuse.
      when nil then @ended || @connection.open_transactions <= @depth
      else @ended
      end
    end

    # In a failed transaction, the server refuses whatever the handler or its publisher goes on to write.
    def begin_failed_transaction
      @savepoints_lost = true
      @driver.exec("BEGIN; #{FAILING_QUERY}")
    rescue PG::Error
      nil
    end

    def authorize
      return unless Driver.sqlite?(@driver)

      # The gem has no reader for the application's own authorizer.
      earlier = @earlier_authorizer = @driver.instance_variable_get(:@authorizer)
      @driver.authorizer = lambda do |action, *details|
        # Another thread rolls back a run that has timed out.
        is_refused = action == SQLITE_TRANSACTION && Thread.current.equal?(@thread)
        @ended ||= is_refused
        !is_refused && (earlier.nil? || earlier.call(action, *details))
      end
    end
  end
end
