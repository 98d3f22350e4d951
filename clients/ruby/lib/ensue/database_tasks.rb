# frozen_string_literal: true

module Ensue
  # Runs Ensue's migrate within Rails's `db:` tasks. It comes before migrations and seeds, since those may publish.
  module DatabaseTasks
    class << self
      def migrate
        status = Engine.new.command([Rails.env.test? ? 'test-set-up' : 'migrate'])
        abort "Ensue's migrate has failed" unless status.zero?
      rescue SetupError => e
        abort "error: #{e.message}"
      end

      # Whether a task has come to the database that has the log. Tasks connect ActiveRecord::Base to each in turn.
      def at_own_database?
        configured = ActiveRecord::Base.configurations.find_db_config(Rails.env)
        own = Database.pool.equal?(ActiveRecord::Base.connection_pool) ? configured : Database.pool.db_config
        current = ActiveRecord::Base.connection_db_config
        [current.env_name, current.name] == [own.env_name, own.name] && Database.address[:sqlite] != ''
      end
    end

    def migrate(...)
      if DatabaseTasks.at_own_database?
        # Rails may learn from this error that it must first create the database.
        Database.with { _1.connection.verify! }
        DatabaseTasks.migrate
      end
      super(...)
    end

    def load_schema(...) = super(...).tap { DatabaseTasks.migrate if DatabaseTasks.at_own_database? }

    def load_seed
      DatabaseTasks.migrate unless Database.address[:sqlite] == ''
      super
    end
  end
  private_constant :DatabaseTasks
end
