# frozen_string_literal: true

module Ensue
  # Writes what the application has given as the requests of docs/protocol.md.
  module Request
    NAMES = %i[type stream id source correlation_id causation_id].freeze
    FIELDS = [*NAMES, :data, :attributes].freeze

    class << self
      def publish(events, sequence, expected_version, mode)
        unless expected_version.nil? || expected_version.is_a?(Integer)
          raise InvalidEvent, "expected_version must be an integer, not #{expected_version.inspect}"
        end

        events = listed(events).map { event(_1) }
        sequence = field(:sequence, sequence, :text) || 'main'
        types = events.map { _1[:type] }.uniq.to_h { [_1, own_modes(sequence, _1)] }
        { events:, sequence:, expected_version:, types:, handler: Run.current&.handler, **modes(mode) }
      end

      def schedule(fields)
        timer = { at: :instant, after: :seconds, timer: :text, latest: :instant, sequence: :text }
        event(fields.except(*timer.keys, :keep_earlier))
          .merge(timer.to_h { |name, conversion| [name, field(name, fields[name], conversion)] })
          .merge(keep_earlier: fields[:keep_earlier] ? true : false)
      end

      def field(name, value, conversion)
        value.nil? ? nil : Values.public_send(conversion, value)
      rescue ArgumentError, JSON::JSONError, EncodingError => e
        raise InvalidEvent, "#{name}: #{e.message}"
      end

      private

      def listed(events)
        return events.to_a if events.is_a?(Enumerable) && !events.is_a?(Hash)

        raise InvalidEvent, 'publish_all takes a list of events, each a hash'
      end

      def event(given)
        fields = checked(given)
        sent = NAMES.to_h { [_1, field(_1, fields[_1], :text)] }
        sent.merge!(data: field(:data, fields[:data], :generate), attributes: traced(fields[:attributes] || {}))
        Run.current ? caused_by(Run.current.event, sent) : sent
      end

      def traced(given)
        raise InvalidEvent, 'attributes must be a hash' unless given.is_a?(Hash)

        attributes = given.transform_keys(&:to_s)
        attributes.key?('traceparent') ? attributes : attributes.merge(Tracing.current)
      end

      def checked(given)
        raise InvalidEvent, "expected an event as a hash with a type, not #{given.class}" unless given.is_a?(Hash)

        fields = given.to_a.to_h.transform_keys { _1.to_s.to_sym }
        unknown = (fields.keys - FIELDS).first
        raise InvalidEvent, "an event has no field #{unknown}; your own fields go inside data" if unknown
        raise InvalidEvent, 'type is required' if fields[:type].nil?

        fields
      end

      def caused_by(cause, sent)
        sent[:correlation_id] ||= cause.correlation_id
        sent[:causation_id] ||= cause.id
        sent.merge(attributes: inherited_attributes(cause, sent).merge(sent[:attributes]))
      end

      def inherited_attributes(cause, sent)
        is_traced = cause.attributes.key?('traceparent') && !sent[:attributes].key?('traceparent')
        trace = is_traced ? cause.attributes.slice(*Tracing::FIELDS) : {}
        is_from_elsewhere = sent[:causation_id] == cause.id && cause.source != (sent[:source] || 'ensue')
        is_from_elsewhere ? trace.merge('causationsource' => cause.source) : trace
      end

      def modes(mode)
        return { mode: mode && checked_mode(mode), modes: {} } unless mode.is_a?(Hash)

        by_name = mode.transform_keys { _1.respond_to?(:declared) ? _1.declared['name'] : _1.to_s }
        { modes: by_name.transform_values { checked_mode(_1) } }
      end

      def checked_mode(mode)
        return mode.to_s if %w[sync async].include?(mode.to_s)

        raise InvalidEvent, "a mode is :sync or :async, not #{mode.inspect}"
      end

      def own_modes(sequence, type)
        Declarations.handlers.select { |_, one| one.follows?(sequence, type) }
                    .transform_values { _1.declared.fetch('mode', 'async') }
      end
    end
  end
end
