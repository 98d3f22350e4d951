# frozen_string_literal: true

module Ensue
  module Testing
    # Runs what is due, on the test's own connection as far as it can.
    class Drain
      MAX_STEPS = 10_000

      def initialize(database)
        @database = database
        @test_database = TestDatabase.new(database)
      end

      def run(with_engine)
        late = @test_database.ask('left')['unregistered']
        raise SetupError, "#{late.join(', ')} was declared after the test database was set up" if late.any?
        unless MAX_STEPS.times.any? { step.empty? }
          raise Error, "there is still work after #{MAX_STEPS} runs; the handlers may publish in a loop"
        end

        left = @test_database.ask('left')['observers']
        run_the_rest(left) if with_engine && left.any?
      end

      private

      # Runs one handler or fires one timer, and returns which. The result is empty if nothing is due.
      def step
        due = nil
        @database.atomic do
          due = @database.call('next', { handlers: Declarations.handlers.keys }, 'test_call')
          perform(due['handler'], Event.read(due['event'])) if due.key?('event')
        end
        due
      rescue Later => e
        @test_database.ask('wait', handler: due['handler'], serial: due['serial'], seconds: e.seconds)
        due
      end

      def perform(handler, event)
        follow_ups = @database.guarded(handler) { Run.new(handler, event, :async).perform_in(@database, _1) }
        Inline.new(@database).run(follow_ups)
      end

      def run_the_rest(names)
        needed = if Database.address[:sqlite] == '' then 'commits to a file, not to a database in memory'
                 elsif @database.connection.transaction_open? then 'commits'
                 end
        return @test_database.run_engine('test-drain') unless needed

        warn "drain did not run #{names.join(', ')}: only the engine can, so that takes a test that #{needed}; " \
             'if this test can do without, pass engine: false'
      end
    end
  end
end
