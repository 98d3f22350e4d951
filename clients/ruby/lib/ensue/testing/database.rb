# frozen_string_literal: true

module Ensue
  module Testing
    # A test database, which has the SQL of the test helpers.
    class TestDatabase
      OBJECTS = "SELECT type, name, sql FROM template.sqlite_master WHERE name NOT LIKE 'sqlite%' " \
                "ORDER BY type = 'trigger', rowid"

      def initialize(database)
        @database = database
        @connection = database.connection
      end

      def set_up
        raise SetupError, 'set_up changes tables, so it cannot run in a transaction' if @connection.transaction_open?

        @database.sqlite? ? copy_from_template : run_engine('test-set-up')
        ask('reset')
      end

      def ask(verb, **request) = @database.atomic { @database.call(verb, request, 'test_call') }

      def run_engine(command, address = Database.address)
        engine = Engine.new(address)
        status = engine.command([command], quiet: true)
        raise engine.worker.first_failure if engine.worker.first_failure
        raise SetupError, "the engine's #{command} has failed, and has printed why" unless status.zero?
      end

      private

      # The engine cannot open a database that is in memory, so it makes the tables in a file, to be copied.
      def copy_from_template
        Dir.mktmpdir do |folder|
          template = File.join(folder, 'template.db')
          run_engine('test-set-up', { sqlite: template })
          @connection.execute("ATTACH #{@connection.quote(template)} AS template")
          @connection.transaction { @connection.exec_query(OBJECTS).rows.each { copy(*_1) } }
          @connection.execute('DETACH template')
        end
      end

      def copy(kind, name, sql)
        @connection.execute(%(DROP #{kind} IF EXISTS main."#{name}"))
        @connection.execute(sql)
        @connection.execute(%(INSERT INTO main."#{name}" SELECT * FROM template."#{name}")) if kind == 'table'
      end
    end
  end
end
