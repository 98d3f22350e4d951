# frozen_string_literal: true

require 'tmpdir'
require_relative '../ensue'
require_relative 'testing/assertions'
require_relative 'testing/database'
require_relative 'testing/drain'

module Ensue
  # Helpers for an application's own tests. In Minitest, include the module. Elsewhere, call its methods on it.
  module Testing
    # An event that has yet to be published.
    Timer = Struct.new(:type, :stream, :data, :name, :sequence, :due_at, keyword_init: true)

    include Assertions
    private_constant :Assertions, :Drain, :TestDatabase

    # Gives a test database Ensue's tables with no events, and registers the handlers and reducers. Rails's own test
    # cases call this by themselves.
    def self.set_up = Database.with { TestDatabase.new(_1).set_up }

    # Deletes all events, timers and models, after a test that has committed some.
    def self.reset = Database.with { TestDatabase.new(_1).ask('reset') }

    module_function

    # Returns the events that have this type and these fields, oldest first. `data` need only be a part of theirs.
    def published(type = nil, **fields)
      Assertions.check_fields(Event, fields)
      Assertions.matching(Database.with { TestDatabase.new(_1).ask('events') }.map { Event.read(_1) }, type, fields)
    end

    # Returns the timers that have yet to fire, as `published` does events, the earliest first.
    def scheduled(type = nil, **fields)
      Assertions.check_fields(Timer, fields)
      timers = Database.with { TestDatabase.new(_1).ask('timers') }.map do |sent|
        own = sent.transform_keys(&:to_sym)
        Timer.new(**own, data: Values.parse(own[:data]), due_at: Values.time(own[:due_at]))
      end
      Assertions.matching(timers, type, fields)
    end

    # Lets time pass for Ensue, by bringing every timer and every wait nearer. Call `drain` to run what is then due.
    def advance(duration)
      Database.with { TestDatabase.new(_1).ask('advance', seconds: Values.seconds(duration)) }
      nil
    end

    # Runs the handlers and the timers that are due, in the log's order, and raises the first failure.
    #
    # If the test has committed, the engine then runs all the rest: reducers, projections, destinations and timer rules.
    # Otherwise a warning names those that are left. With `engine: false`, neither happens.
    def drain(engine: true)
      Database.with { Drain.new(_1).run(engine) }
      nil
    end
  end
end
