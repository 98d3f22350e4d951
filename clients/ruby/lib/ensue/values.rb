# frozen_string_literal: true

module Ensue
  # Turns values into JSON and back, and rounds no decimal either way.
  module Values
    MAX_NESTING = 64

    class << self
      # Parses data or a model. A number with a fraction or an exponent becomes a BigDecimal.
      def parse(text) = text && JSON.parse(text, decimal_class: BigDecimal)

      # Writes data or a model. ActiveSupport would write a BigDecimal as a string, and cut a time to milliseconds.
      def generate(value, depth = MAX_NESTING)
        case value
        when nil, true, false, Integer, Float, String, Symbol then JSON.generate(value)
        when BigDecimal then decimal(value)
        when Hash, Array then nested(value, depth)
        when Time, DateTime then JSON.generate(value.iso8601(6))
        when Date then JSON.generate(value.iso8601)
        else generate(as_json(value), depth)
        end
      end

      # Returns the text of a stream, an id, a timer's name or an object's key. It is UTF-8, as JSON has it.
      def text(value)
        return JSON.parse(JSON.generate(value.to_s)) if [String, Symbol, Integer].any? { value.is_a?(_1) }

        raise ArgumentError, "expected a string, a symbol or an integer, not #{value.class}"
      end

      def seconds(duration)
        return duration.to_f if duration.is_a?(Numeric) && duration.to_f.finite?

        raise ArgumentError, "expected a duration or a number of seconds, not #{duration.inspect}"
      end

      def instant(time)
        return time.to_time.getutc.iso8601(6) if time.is_a?(Time) || time.is_a?(DateTime)

        raise ArgumentError, "expected a time, not #{time.inspect}"
      end

      def time(microseconds) = Time.at(0, microseconds, :usec, in: 'UTC')

      def scrub(text) = text.dup.force_encoding(Encoding::UTF_8).scrub

      private

      def decimal(value)
        raise ArgumentError, "JSON has no number #{value}" unless value.finite?

        # Plain digits for a huge exponent could fill the memory.
        value.to_s(value.exponent.abs > 100 ? 'E' : 'F')
      end

      def nested(value, depth)
        raise ArgumentError, "it may be nested at most #{MAX_NESTING} levels deep" if depth.zero?
        return "[#{value.map { generate(_1, depth - 1) }.join(',')}]" if value.is_a?(Array)

        "{#{value.map { |key, item| "#{JSON.generate(text(key))}:#{generate(item, depth - 1)}" }.join(',')}}"
      end

      def as_json(value)
        converted = value.respond_to?(:as_json) ? value.as_json : value
        raise ArgumentError, "a #{value.class} cannot be written as JSON" if converted.equal?(value)

        converted
      end
    end
  end
end
