# frozen_string_literal: true

require_relative 'database_tasks'
require_relative 'schema_dumps'

module Ensue
  # Loads handlers and reducers, migrates with the application, and prepares test databases.
  class Railtie < Rails::Railtie
    FOLDERS = %w[app/handlers app/reducers].freeze

    # Gives Ensue's tables to each test process's database, before the test's transaction begins.
    module TestCase
      # The process and the address of the database that has been set up.
      mattr_accessor :prepared, instance_accessor: false

      def before_setup
        wanted = [Process.pid, Database.address]
        Testing.set_up unless TestCase.prepared == wanted
        TestCase.prepared = wanted
        super
      end

      def after_teardown
        super
      ensure
        Testing.reset if TestCase.prepared && !(respond_to?(:run_in_transaction?) && run_in_transaction?)
      end
    end

    # A publisher must know its handlers before any code names them, so they are loaded in every environment.
    def self.load_declarations
      Declarations.forget_unloaded
      FOLDERS.map { Rails.root.join(_1) }.each do |folder|
        Dir.glob('**/*.rb', base: folder).sort.each { require_dependency folder.join(_1).to_s }
      end
    end

    config.to_prepare { Railtie.load_declarations }

    initializer 'ensue.active_record' do
      ActiveSupport.on_load(:active_record_sqlite3adapter) { prepend SchemaDumps::HiddenTables }
    end

    initializer 'ensue.tests' do
      ActiveSupport.on_load(:active_support_test_case) do
        require_relative 'testing'
        prepend TestCase
      end
    end

    rake_tasks do
      SchemaDumps.leave_out_of_structure
      ActiveRecord::Tasks::DatabaseTasks.singleton_class.prepend(DatabaseTasks)
    end
  end
end
