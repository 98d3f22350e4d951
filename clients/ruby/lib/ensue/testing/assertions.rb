# frozen_string_literal: true

module Ensue
  module Testing
    # Minitest's assertions on events and timers. A failure lists what there is.
    module Assertions
      MAX_LISTED = 20
      NAMES = %i[stream id correlation_id causation_id name].freeze

      class << self
        # Refuses a misspelt field, with which an assertion that nothing matches would always hold.
        def check_fields(kind, fields)
          unknown = (fields.keys - kind.members).first
          raise ArgumentError, "#{kind} has no field #{unknown}" if unknown
        end

        def matching(found, type, fields)
          wanted = fields.to_h { |field, value| [field, as_stored(field, value)] }
          of_type = found.select { [nil, _1.type].include?(type) }
          of_type.select { |one| wanted.all? { |field, value| fits?(one[field], value) } }
        end

        def listing(found)
          lines = found.first(MAX_LISTED).map { "\n  #{_1.type} #{_1.stream || '-'} #{excerpt(_1.data)}" }
          lines << "\n  and #{found.size - MAX_LISTED} more" if found.size > MAX_LISTED
          found.empty? ? ' nothing' : lines.join
        end

        private

        def excerpt(data) = Values.generate(data)[0, 200]

        def as_stored(field, value)
          return Values.parse(Values.generate(value)) if field == :data

          NAMES.include?(field) && value ? Values.text(value) : value
        end

        def fits?(actual, wanted)
          return actual == wanted unless actual.is_a?(Hash) && wanted.is_a?(Hash)

          wanted.all? { |key, part| actual.key?(key.to_s) && fits?(actual[key.to_s], part) }
        end
      end

      # Returns the first event that matches.
      def assert_published(type, **fields) = assert_some(Testing.published, type, fields, 'published')

      # Returns the first timer that matches.
      def assert_scheduled(type, **fields) = assert_some(Testing.scheduled, type, fields, 'scheduled')

      def assert_not_published(type, **fields) = assert_none(Testing.published(type, **fields), type, 'published')

      def assert_not_scheduled(type, **fields) = assert_none(Testing.scheduled(type, **fields), type, 'scheduled')

      private

      def assert_some(found, type, fields, done)
        first = Assertions.matching(found, type, fields).first
        wanted = fields.empty? ? type : "#{type} with #{fields}"
        assert first, -> { "no #{wanted} was #{done}. There is:#{Assertions.listing(found)}" }
        first
      end

      def assert_none(found, type, done)
        assert found.empty?, -> { "a #{type} that matches was #{done}:#{Assertions.listing(found)}" }
      end
    end
  end
end
