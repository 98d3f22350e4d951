# frozen_string_literal: true

# Stands in for the gem opentelemetry-api, which Debian lacks. A context is only its traceparent.
module OpenTelemetry
  # The current context.
  module Context
    def self.current = Thread.current[:traceparent]

    def self.with_current(context)
      before = current
      Thread.current[:traceparent] = context
      yield context
    ensure
      Thread.current[:traceparent] = before
    end
  end

  module Trace
    module Propagation
      # The W3C format.
      module TraceContext
        def self.text_map_propagator = self
        def self.inject(carrier) = Context.current && carrier.store('traceparent', Context.current)
        def self.extract(carrier) = carrier['traceparent']
      end
    end
  end
end
