# frozen_string_literal: true

# Does the suite's steps with the Ruby client. README.md lists them.
class Steps
  include Ensue::Testing

  FAILURES = { 'error' => RuntimeError, 'permanent' => Ensue::Permanent, 'unreachable' => Ensue::Unreachable }.freeze

  def self.dump(value) = JSON.generate(plain(value))

  def self.plain(value)
    case value
    when Struct, Hash then value.to_h.transform_values { plain(_1) }
    when Array then value.map { plain(_1) }
    when Time then value.iso8601(6)
    when BigDecimal then value.to_s('F')
    else value
    end
  end

  def run(steps) = steps.map { |name, *arguments| public_send("do_#{name}", *arguments) }

  def do_call(function, first = nil, options = {})
    receiver = [Ensue, Ensue::Testing].find { _1.respond_to?(function) } || self
    return warnings { Ensue::Testing.drain(**options.transform_keys(&:to_sym)) } if function == 'drain'

    receiver.public_send(function, *[value_of(first)].compact, **value_of(options).transform_keys(&:to_sym))
  end

  def do_catch(steps)
    run(steps) && nil
  rescue StandardError => e
    { error: e.class.name.demodulize, message: e.message }
  end

  def do_commit(steps) = Effect.transaction(requires_new: true) { run(steps) }

  def do_roll_back(steps)
    results = nil
    Effect.transaction(requires_new: true) { (results = run(steps)) && raise(ActiveRecord::Rollback) }
    results
  end

  def do_effect
    run = Ensue.current_run
    seen = run ? { run: { mode: run.mode, attempt: run.attempt, backfill: run.backfill? }, event: run.event } : {}
    Effect.create!(handler: run&.handler || 'publisher', event: run&.event&.id || '', seen: Steps.dump(seen)) && nil
  end

  def do_ensure(steps, last)
    run(steps)
  ensure
    run(last)
  end

  def do_abandon(steps) = catch(:abandoned) { run(steps) } && nil
  def do_leave = throw(:abandoned)
  def do_reconnect = Effect.connection.tap(&:disconnect!).reconnect!
  def do_release = ActiveRecord::Base.clear_active_connections!
  def do_after_commit(steps) = Effect.new(handler: 'hook', on_commit: -> { run(steps) }).save!

  def do_end_a_fork
    child = fork { do_touch('forked') && sleep }
    do_wait_for('forked')
    Process.kill('TERM', child)
    Process.wait(child)
  end

  def do_fiber(steps, meanwhile = [])
    fiber = Fiber.new { run(steps) }.tap(&:resume)
    run(meanwhile)
    fiber.resume if fiber.alive?
  end

  def do_suspend = Fiber.yield
  def do_enumerator(steps) = Enumerator.new { _1 << run(steps) }.next

  # The gem pg has no methods for these.
  def do_driver(method) = Effect.connection.raw_connection.then { _1.try(method) || _1.exec(method) } && nil
  def do_adapter(method) = Effect.connection.public_send(method) && nil
  def do_sql(text) = Effect.connection.execute(text) && nil
  def do_fail(kind, message) = raise(FAILURES.fetch(kind), message)
  def do_later(seconds) = raise(Ensue::Later, seconds)
  def do_on_attempt(attempt, steps) = (run(steps) if Ensue.current_run.attempt == attempt)
  def do_if_missing(file, steps) = (run(steps) unless File.exist?(file))
  def do_traced(traceparent, steps) = OpenTelemetry::Context.with_current(traceparent) { run(steps) }
  def do_note_trace(file) = File.write(file, OpenTelemetry::Context.current.split('-')[1])
  def do_touch(file) = File.write(file, '')
  def do_wait_for(file) = (sleep 0.01 until File.exist?(file))
  def do_sleep(seconds) = sleep(seconds.to_f)
  def do_print(text) = [$stdout, $stderr].each { _1.syswrite("#{text}\n") } && nil
  def do_signal(name) = Process.kill(name, Process.pid)

  # Minitest's, which the helpers' assertions call.
  def assert(holds, message) = holds || raise(message.call)

  private

  def warnings
    before = $stderr
    $stderr = StringIO.new
    yield
    $stderr.string
  ensure
    $stderr = before
  end

  def value_of(value)
    return value.map { value_of(_1) } if value.is_a?(Array)
    return value unless value.is_a?(Hash)
    return Time.iso8601(value['$time']) if value.key?('$time')
    return Float(value['$float'], exception: false) || Float::NAN if value.key?('$float')

    value['$uuid'] || value.transform_values { value_of(_1) }
  end
end
