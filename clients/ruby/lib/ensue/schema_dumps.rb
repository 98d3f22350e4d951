# frozen_string_literal: true

module Ensue
  # Keeps Ensue's tables out of schema.rb and structure.sql. Loaded from there, they would lack their rows and triggers.
  module SchemaDumps
    # On SQLite they are among the application's tables. To hide them also keeps Rails from truncating them.
    module HiddenTables
      def tables = super.grep_v(/\Aensue__/)
    end

    # Leaves Ensue's schema out of pg_dump's output.
    module Postgres
      def structure_dump(file, flags) = super(file, [*flags, '--exclude-schema=ensue'])
    end

    # Leaves out Ensue's tables and views, and with them their indexes and triggers.
    module Sqlite
      def structure_dump(file, flags)
        before = ActiveRecord::SchemaDumper.ignore_tables
        own = Database.with { _1.connection.data_sources }.grep(/\Aensue_/)
        ActiveRecord::SchemaDumper.ignore_tables = before + own
        super
      ensure
        ActiveRecord::SchemaDumper.ignore_tables = before
      end
    end

    def self.leave_out_of_structure
      ActiveRecord::Tasks::PostgreSQLDatabaseTasks.prepend(Postgres)
      ActiveRecord::Tasks::SQLiteDatabaseTasks.prepend(Sqlite)
    end
  end
  private_constant :SchemaDumps
end
