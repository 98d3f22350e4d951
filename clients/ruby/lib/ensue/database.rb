# frozen_string_literal: true

module Ensue
  # One of the application's connections, and the one SQL call through which this client does all its work on it.
  class Database
    # The version of the protocol, which covers the SQL and the messages to the engine.
    PROTOCOL = 1

    class << self
      def pool = (Ensue.record_class || 'ActiveRecord::Base').to_s.constantize.connection_pool

      def with = pool.with_connection { yield new(_1) }

      # Returns where the database is, as the engine is told it. The path of a SQLite database in memory is empty.
      def address
        config = pool.db_config.configuration_hash
        case config[:adapter].to_s
        when /sqlite/ then { sqlite: sqlite_file(config[:database].to_s) }
        when /postg/
          { postgres: config.compact.transform_keys(username: :user, database: :dbname).transform_values(&:to_s) }
        else raise SetupError, "Ensue needs PostgreSQL or SQLite, and the adapter is #{config[:adapter]}"
        end
      end

      private

      def sqlite_file(name)
        return '' if name.include?(':memory:') || name.include?('mode=memory')

        File.expand_path(name.sub(/\Afile:([^?]*).*/, '\1'), (Rails.root if defined?(Rails.root)))
      end
    end

    attr_reader :connection

    def initialize(connection)
      @connection = connection
    end

    def sqlite? = connection.adapter_name == 'SQLite'

    # Runs a block in a savepoint, or in a transaction if none is open, and commits only if the block returns.
    #
    # ActiveRecord's `transaction` also commits on a `throw`, which is how Timeout and Warden leave a block. That would
    # store a receipt with half of its handler's work.
    def atomic
      connection.lock.synchronize do
        transaction = connection.begin_transaction
        yield.tap { connection.commit_transaction }
      rescue TransactionEnded
        forget_savepoint(transaction)
        raise
      ensure
        roll_back(transaction) unless transaction.nil? || transaction.state.completed?
      end
    end

    # Runs a block as `atomic` does, and gives it the guard with which to call a handler.
    def guarded(handler) = Guard.around(connection, handler) { |guard| atomic { yield guard } }

    # Lets go of the connection's lock for a block. The lock belongs to one fiber, so a query from a fiber that the
    # handler has started would wait forever. Under a scheduler it stays held, since it keeps other requests out.
    def open_to_fibers
      lock = connection.lock
      holds = 0
      while lock.is_a?(Monitor) && lock.mon_owned? && !Fiber.scheduler
        lock.mon_exit
        holds += 1
      end
      yield
    ensure
      holds.times { lock.mon_enter }
    end

    # Does what docs/protocol.md says of the verb. On SQLite the caller must be in a transaction.
    def call(verb, request, function = 'client_call')
      JSON.parse(ask(function, [PROTOCOL, verb, encode(request)]).rows[0][0])
    rescue ActiveRecord::StatementInvalid => e
      raise own_error(Driver.error_code(e.cause).to_s, (e.cause || e).message[/\A(?:ERROR: +)?(.*)/, 1], function) || e
    end

    private

    # A savepoint goes with its transaction. An attempt to roll back to it would then cost the publisher its
    # connection, and what it went on to write would commit on another.
    def forget_savepoint(transaction)
      return if transaction.full_rollback? || !connection.transaction_open?

      transaction.state.invalidate! unless Driver.can_commit?(connection.raw_connection)
    end

    # A commit that has failed has already taken its transaction off the connection's stack.
    def roll_back(transaction)
      connection.rollback_transaction(connection.current_transaction.equal?(transaction) ? nil : transaction)
    rescue RunEnded
      # The run's transaction has gone, or will with its connection. The error that has led here says why.
      nil
    rescue StandardError
      # The error that has led here says more, and goes on. Nobody may get a connection whose state is unknown.
      connection.throw_away!
    end

    # The query cache would swallow a second `select_value` with the same request, and does not know that this writes.
    def ask(function, values)
      raise ActiveRecord::ReadOnlyError, 'Ensue needs to write' if connection.preventing_writes?

      connection.clear_query_cache
      return connection.exec_query("SELECT ensue.#{function}($1, $2, $3)", 'Ensue', values) unless sqlite?

      connection.exec_query("INSERT INTO ensue__#{function} VALUES (?, ?, ?)", 'Ensue', values)
      connection.exec_query('SELECT answer FROM ensue__client_answer', 'Ensue')
    end

    def encode(request)
      JSON.generate(request)
    rescue JSON::JSONError, EncodingError => e
      raise InvalidEvent, e.message
    end

    def own_error(code, text, function)
      cause = text.sub(/\Aensue[._]\w+: /, '')
      return setup_error(code, text, function) if setup_error(code, text, function)
      return WrongVersion.new(cause) if code == 'EN001' || text.end_with?('the stream is not at the expected version')
      return InvalidEvent.new("a text has a NUL, or a character that the database lacks: #{cause}") if code == '22P05'

      InvalidEvent.new(cause) if code.start_with?('22') || cause != text
    end

    def setup_error(code, text, function)
      if %w[3F000 42883].include?(code) || text.start_with?('no such table: ensue__')
        remedy = function == 'client_call' ? "run Ensue's migrate, as bin/ensue migrate" : 'call Testing.set_up first'
        SetupError.new("the database lacks Ensue's tables, or has those of an older release; #{remedy}")
      elsif code == '42501'
        SetupError.new("#{text}; the role needs USAGE on the schema ensue, and EXECUTE on ensue.#{function}")
      elsif text.match?(/\Aensue[._]client_call: /)
        SetupError.new(text.split(': ', 2).last)
      end
    end
  end
end
