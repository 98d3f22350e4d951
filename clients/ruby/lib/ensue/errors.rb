# frozen_string_literal: true

module Ensue
  # Any error of Ensue's own.
  class Error < StandardError
    # Returns the text by which the journal shows and groups a failure.
    def self.describe(error)
      is_own = [Error, Permanent, Unreachable].any? { error.is_a?(_1) }
      Values.scrub(is_own ? error.message : "#{error.class}: #{error.message}")
    end

    # Returns a failure as the engine is told it.
    def self.report(error, kind)
      kind = 'permanent' if error.is_a?(Permanent)
      kind = 'unreachable' if error.is_a?(Unreachable)
      causes = Enumerator.produce(error) { _1.cause or raise StopIteration }
      code = causes.filter_map { Driver.error_code(_1) }.first
      { kind:, code:, message: describe(error), backtrace: Values.scrub(error.full_message(highlight: false)) }
    end
  end

  # The engine, the tables or the declarations are missing, or do not fit.
  class SetupError < Error; end

  # An event or a timer was refused. Nothing was stored, and the transaction stays usable.
  class InvalidEvent < Error; end

  # The stream is not at the expected version. Nothing was stored, and the transaction stays usable.
  class WrongVersion < Error; end

  # A sync handler could not run inline, and the call had refused deferrals. Nothing was stored.
  class Deferred < Error
    attr_reader :handler, :reason

    def initialize(handler, reason)
      super("the handler #{handler} cannot run inline: #{reason}")
      @handler = handler
      @reason = reason
    end
  end

  # A sync handler has failed, and the whole publish was undone. The cause is the handler's own exception.
  class HandlerFailed < Error
    attr_reader :handler

    def initialize(handler, error)
      super("the handler #{handler} failed: #{Error.describe(error)}")
      @handler = handler
    end
  end

  # A handler has tried to commit or roll back the transaction that it runs in. A publisher must roll back.
  class TransactionEnded < Error
    attr_reader :handler

    def initialize(handler, error = nil)
      detail = " (#{Error.describe(error)})" if error.is_a?(StandardError) && !error.is_a?(Error)
      super("the handler #{handler} tried to commit or roll back its transaction#{detail}; " \
            'return to commit, or raise an exception to roll back')
      @handler = handler
    end
  end

  # Raise this in a handler if no retry can help. The event goes to the journal at once.
  class Permanent < StandardError; end

  # Raise this in a handler when a service that it needs is down. A few in a row make its events wait.
  class Unreachable < StandardError; end

  # Raise this in a handler to be called again after a delay, without using up an attempt.
  class Later < StandardError
    A_CENTURY = 100 * 365 * 24 * 3600
    private_constant :A_CENTURY

    attr_reader :seconds

    def initialize(delay)
      @seconds = Values.seconds(delay).clamp(0, A_CENTURY)
      super("asked to be called in #{@seconds} seconds")
    end
  end

  # Ends a run that may not use the database. It is no StandardError, so that a handler's `rescue` lets it pass.
  class RunEnded < Exception; end # rubocop:disable Lint/InheritException
end
