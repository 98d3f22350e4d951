# frozen_string_literal: true

module Ensue
  # Does what the engine asks for, on as many threads as it has calls under way.
  class Worker
    # The first exception that a handler has failed with, or the failure of a reducer, for the test helpers.
    attr_reader :first_failure

    def initialize(output)
      @output = output
      @writing = Mutex.new
      @calls = Queue.new
      # This has an item for each thread that no call is waiting for.
      @idle = Queue.new
      @runs = Concurrent::Map.new
    end

    def send_message(message)
      line = "#{JSON.generate(message)}\n"
      @writing.synchronize { @output.write(line) }
    rescue Errno::EPIPE, IOError
      # The engine has ended, which the reader sees too.
      nil
    end

    # Works until the engine closes its pipe.
    def serve(input)
      input.each_line { receive(JSON.parse(_1)) if _1.end_with?("\n") }
    ensure
      @runs.each_value { _1.transaction.mark_cancelled }
      @calls.close
    end

    private

    def receive(message)
      id = message['id']
      transaction = @runs[id]&.transaction
      case message['op']
      when 'run' then start(@runs[id] = AsyncRun.new(message, self))
      when 'fold' then start(message)
      when 'turn' then transaction&.give_turn
      when 'cancel' then cancel(id, transaction)
      end
    end

    def start(call)
      @calls << call
      @idle.empty? ? Thread.new { work } : @idle.pop
    end

    def work
      while (call = @calls.pop)
        reply = call.is_a?(AsyncRun) ? perform(call) : fold(call)
        @idle << true
        send_message(reply)
      end
    end

    def perform(run)
      reply = run.perform
      @runs.delete(run.id)
      @first_failure ||= run.error
      reply.merge(id: run.id)
    end

    def fold(request)
      items = Folding.fold(request)
      failure = items.filter_map { _1[:failure] }.first
      @first_failure ||= Error.new("the reducer #{request['reducer']} failed: #{failure[:backtrace]}") if failure
      { op: 'folded', id: request['id'], items: }
    end

    # If the connection cannot be ended, the engine gets no answer, and so ends this process.
    def cancel(id, transaction)
      transaction&.mark_cancelled
      Thread.new do
        transaction&.end_connection
        send_message({ op: 'cancelled', id: })
      end
    end
  end
end
