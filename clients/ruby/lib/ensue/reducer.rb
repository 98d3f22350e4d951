# frozen_string_literal: true

module Ensue
  # The base class of reducers. A subclass is one version, whose `call(model, event)` returns the next model.
  class Reducer
    extend Declarations

    # A reducer returns this to delete the model.
    DELETE = Object.new.freeze

    define_options :events, :version, :key, :skip_missing_key, :hot_at_first, :auto_swap, :sequence, :timeout, :batch,
                   :replay_rate, :keep_retired, :columns, :indexes, :number_indexes

    # Returns the model that a key starts with.
    def initial = nil
  end
end
