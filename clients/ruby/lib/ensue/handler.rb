# frozen_string_literal: true

module Ensue
  # The base class of handlers. Each run calls `call(event)` on a new instance.
  class Handler
    extend Declarations

    define_options :events, :mode, :sequence, :start, :key, :ordered, :upcasts, :lanes, :concurrency, :timeout,
                   :retries, :backoff

    # Whether the handler follows a type of event.
    def self.follows?(sequence, type)
      declared.fetch('sequence', 'main') == sequence &&
        declared.fetch('events', []).any? { _1.to_s.end_with?('*') ? type.start_with?(_1.chop) : type == _1 }
    end
  end
end
