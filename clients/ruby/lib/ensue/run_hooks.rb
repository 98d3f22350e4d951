# frozen_string_literal: true

module Ensue
  # Puts an async run's transaction between its thread and ActiveRecord. Only a worker has these.
  module RunHooks
    class << self
      def current = Thread.current.thread_variable_get(:ensue_transaction)

      def current=(transaction)
        Thread.current.thread_variable_set(:ensue_transaction, transaction)
      end

      def install(connection)
        # The guard commits without calling the method below its own, so it must be below these.
        Guard.install(connection)
        connection.class.prepend(Adapter) unless connection.is_a?(Adapter)
        connection.pool.class.prepend(Pool) unless connection.pool.is_a?(Pool)
      end
    end

    # Reports the transaction's beginning and commit, and each query.
    module Adapter
      def begin_db_transaction = RunHooks.current ? RunHooks.current.begin_transaction(self) { super } : super

      def commit_db_transaction = super.tap { RunHooks.current&.note_commit(self) }

      # ActiveRecord calls this before each query.
      def materialize_transactions
        RunHooks.current&.check(self)
        super
      end
    end

    # Keeps a handler's `clear_active_connections!` from giving the run's open transaction to another thread.
    module Pool
      def release_connection(*) = (super unless RunHooks.current&.pool.equal?(self))
    end
  end
end
