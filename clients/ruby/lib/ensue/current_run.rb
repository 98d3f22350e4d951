# frozen_string_literal: true

module Ensue
  # Finds the run that the calling code belongs to, even in a fiber that the handler has started.
  #
  # A fiber has none of its creator's locals. But a variable of the thread would not do either, since a server may give
  # each request a fiber, and so have several sync runs under way on one thread.
  module CurrentRun
    Entry = Struct.new(:run, :fiber)

    class << self
      # A worker's thread has one async run at a time, so all of its fibers belong to that, even under a scheduler.
      def get = entries.reverse_each.find { RunHooks.current || calling?(_1.fiber) }&.run

      def with(run)
        entries << (entry = Entry.new(run, Fiber.current))
        yield
      ensure
        entries.delete_if { _1.equal?(entry) }
      end

      private

      def entries
        Thread.current.thread_variable_get(:ensue_runs) || Thread.current.thread_variable_set(:ensue_runs, [])
      end

      # Whether a fiber is the current one, or waits for it in `resume` or `next`. Only its description tells that.
      def calling?(fiber) = fiber.equal?(Fiber.current) || fiber.to_s.end_with?(' by resuming)>')
    end
  end
end
