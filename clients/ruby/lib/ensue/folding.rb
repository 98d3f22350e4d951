# frozen_string_literal: true

module Ensue
  # Folds a reducer's events for the engine, which stores the models.
  module Folding
    class << self
      # Returns the result for each item of the engine's request.
      def fold(request)
        wanted = request.values_at('reducer', 'version')
        reducer = Declarations.of(Reducer).find { wanted == [_1.declared['name'], _1.declared.fetch('version', 1)] }
        request['items'].map { fold_key(reducer, _1['model'], _1['events']) }
      end

      private

      # Folds one key's events, up to the first that fails.
      def fold_key(reducer, model, events)
        events.each_with_index do |event, applied|
          model = step(reducer.new, model, Event.read(event))
        rescue Exception => e # rubocop:disable Lint/RescueException
          return { model:, applied:, failure: Error.report(e, 'error') }
        end
        { model:, applied: events.size }
      end

      # The model passes through JSON after each event. So the result does not depend on where a batch ends, and an
      # event that fails leaves no half-changed model.
      def step(reducer, model, event)
        result = reducer.call(Values.parse(model || Values.generate(reducer.initial)), event)
        raise TypeError, 'the reducer returned nil; return the next model, or DELETE' if result.nil?

        Values.generate(result) unless result.equal?(Reducer::DELETE)
      end
    end
  end
end
