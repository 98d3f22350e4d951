# frozen_string_literal: true

module Ensue
  # Passes the W3C trace context between events and OpenTelemetry, if the application has loaded that.
  module Tracing
    FIELDS = %w[traceparent tracestate].freeze

    class << self
      # Returns the attributes that put an event in the current trace.
      def current = {}.tap { propagator&.inject(_1) }

      # Makes an event's trace the current one, so that a handler's spans belong to it.
      def continuing(attributes, &)
        return yield unless propagator && attributes.key?('traceparent')

        OpenTelemetry::Context.with_current(propagator.extract(attributes.slice(*FIELDS).transform_values(&:to_s)), &)
      end

      private

      def propagator
        return unless defined?(OpenTelemetry::Trace::Propagation::TraceContext)

        OpenTelemetry::Trace::Propagation::TraceContext.text_map_propagator
      end
    end
  end
end
