# frozen_string_literal: true

module Ensue
  # What Ensue needs of a connection of the gem pg or sqlite3, beyond what ActiveRecord offers.
  module Driver
    SQLITE_CODES = { 'SQLite3::BusyException' => 'SQLITE_BUSY', 'SQLite3::FullException' => 'SQLITE_FULL' }.freeze

    class << self
      def sqlite?(driver) = driver.respond_to?(:transaction_active?)

      # Whether a commit would store the transaction. After an error, PostgreSQL's only seems to work.
      def can_commit?(driver)
        sqlite?(driver) ? driver.transaction_active? : driver.transaction_status == PG::PQTRANS_INTRANS
      end

      # Whether a transaction is open, even one that has failed.
      def in_transaction?(driver)
        return !driver.closed? && driver.transaction_active? if sqlite?(driver)

        !driver.finished? && driver.transaction_status != PG::PQTRANS_IDLE
      end

      # Whether the connection still works, and has no transaction.
      def idle?(driver) = !(sqlite?(driver) ? driver.closed? : driver.finished?) && !in_transaction?(driver)

      def execute(driver, sql, values) = sqlite?(driver) ? driver.execute(sql, values) : driver.exec(sql).clear

      # Returns the SQLSTATE of an error, or the name of SQLite's result code.
      def error_code(error)
        return 'EN001' if error.is_a?(WrongVersion)
        return error.result&.error_field(PG::PG_DIAG_SQLSTATE) if defined?(PG::Error) && error.is_a?(PG::Error)

        SQLITE_CODES[error.class.name]
      end

      # Ends a connection that another thread is using, so that it rolls back and can write nothing more.
      # To close it would free memory that the other thread may still be reading.
      def finish(driver) = sqlite?(driver) ? finish_sqlite(driver) : finish_postgres(driver)

      private

      # No statement is executing meanwhile, since the gem lets no other thread run during one.
      def finish_sqlite(driver)
        return if driver.closed?

        driver.execute('PRAGMA query_only = ON')
        driver.rollback if driver.transaction_active?
      end

      def finish_postgres(driver)
        socket = driver.socket_io.dup
        # The server would not notice the end of the socket until its statement had finished.
        driver.cancel
        socket.shutdown
      rescue PG::Error, SystemCallError, IOError
        # The connection has ended already.
        nil
      ensure
        socket&.close
      end
    end
  end
end
