# frozen_string_literal: true

module Ensue
  # Turns values into JSON and back, and rounds no decimal either way.
  module Values
    MAX_NESTING = 64
    # What to call in place of the `as_json` that each of these has.
    CONVERSIONS = {
      'ActiveModel::Serializers::JSON' => :serializable_hash, 'Struct' => :to_h, 'Data' => :to_h, 'Enumerable' => :to_a,
      'Object' => :itself
    }.freeze

    class << self
      # Parses data or a model. A number with a fraction or an exponent becomes a BigDecimal.
      def parse(text) = text && JSON.parse(text, decimal_class: BigDecimal)

      # Writes data or a model. ActiveSupport would write a BigDecimal as a string, and cut a time to milliseconds.
      def generate(value, depth = MAX_NESTING)
        case value
        when nil, true, false, Integer then JSON.generate(value)
        when String, Symbol then JSON.generate(text(value))
        when Float, BigDecimal then number(value)
        when Hash, Array then nested(value, depth)
        when Time, DateTime then JSON.generate(value.iso8601(6))
        when Date then JSON.generate(value.iso8601)
        else generate(plain(value), depth)
        end
      end

      # Returns the text of a stream, an id, a timer's name or an object's key.
      def text(value)
        return utf8(value.to_s) if [String, Symbol, Integer].any? { value.is_a?(_1) }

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

      # Ruby calls a text binary if it has come from a socket or a file, whatever it holds.
      def utf8(text)
        text = text.encoding == Encoding::BINARY ? text.dup.force_encoding('UTF-8') : text.encode('UTF-8')
        text.valid_encoding? ? text : raise(ArgumentError, 'a string is not UTF-8; encode binary data, as with Base64')
      end

      def number(value)
        raise ArgumentError, "JSON has no number #{value}" unless value.finite?
        return value.to_s if value.is_a?(Float)

        # Plain digits for a huge exponent could fill the memory.
        value.to_s(value.exponent.abs > 100 ? 'E' : 'F')
      end

      def nested(value, depth)
        raise ArgumentError, "it may be nested at most #{MAX_NESTING} levels deep" if depth.zero?
        return "[#{value.map { generate(_1, depth - 1) }.join(',')}]" if value.is_a?(Array)

        fields = value.to_h { |key, item| [JSON.generate(text(key)), generate(item, depth - 1)] }
        "{#{fields.map { _1.join(':') }.join(',')}}"
      end

      # Takes an object apart. Its own `as_json` is respected, but Rails's would spoil the decimals and times inside it,
      # and would pass parameters that have not been permitted.
      def plain(value)
        return value.to_h if value.respond_to?(:permitted?)
        return value.to_ary if value.respond_to?(:to_ary)

        owner = value.respond_to?(:as_json) ? value.method(:as_json).owner : Object
        converted = value.public_send(CONVERSIONS.fetch(owner.name, :as_json))
        converted.equal?(value) ? raise(ArgumentError, "a #{value.class} cannot be written as JSON") : converted
      end
    end
  end
end
