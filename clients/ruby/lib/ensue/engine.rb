# frozen_string_literal: true

module Ensue
  # Starts the `ensue` binary as a child, for one command, and serves it this process's handlers and reducers.
  class Engine
    SHIPPED = File.expand_path('../../libexec/ensue', __dir__)

    attr_reader :worker

    def initialize(address = Database.address)
      raise SetupError, 'the engine is another process, and cannot open a database in memory' if address[:sqlite] == ''

      @address = address
      @binary = ENV.fetch('ENSUE_BINARY') { File.exist?(SHIPPED) ? SHIPPED : 'ensue' }
    end

    # Runs one of Ensue's commands on this process's terminal, and returns its exit status.
    def command(arguments, quiet: false)
      # The protocol has pipes of its own, so nothing that either process prints can get into it.
      IO.pipe('UTF-8') do |input, engine_writes|
        IO.pipe('UTF-8') do |engine_reads, output|
          process = start([engine_reads, engine_writes], arguments, quiet ? { out: File::NULL } : {})
          passing_signals_to(process) { converse(process, input, output) }
        end
      end
    end

    private

    def start(pipes, arguments, options)
      config = Rails.root&.join('ensue.toml') if defined?(Rails.root)
      environment = config&.exist? ? { 'ENSUE_CONFIG' => ENV.fetch('ENSUE_CONFIG', config.to_s) } : {}
      paths = pipes.map { "/dev/fd/#{_1.fileno}" }
      Process.detach(spawn(environment, @binary, '--client', *paths, *arguments, options.merge(pipes.zip(pipes).to_h)))
    rescue Errno::ENOENT
      raise SetupError, "cannot find the engine, #{@binary}; put the ensue binary on PATH"
    ensure
      pipes.each(&:close)
    end

    def converse(process, input, output)
      check_greeting(JSON.parse(input.gets || '{}')['protocol'])
      @worker = Worker.new(output)
      worker.send_message(hello)
      worker.serve(input)
      process.value.exitstatus || (128 + process.value.termsig)
    ensure
      signal(process, 'KILL')
    end

    def check_greeting(protocol)
      return if protocol == Database::PROTOCOL

      found = protocol ? "speaks protocol #{protocol}" : 'has no support for clients'
      raise SetupError, "this client speaks protocol #{Database::PROTOCOL}, and the engine #{@binary} #{found}; " \
                        'install both from the same release'
    end

    def hello
      { op: 'hello', protocol: Database::PROTOCOL, database: @address, threads: Ensue.threads || Database.pool.size,
        handlers: declared(Handler), reducers: declared(Reducer) }
    end

    def declared(base)
      Declarations.of(base).map do |one|
        one.method_defined?(:call) ? one.declared : raise(SetupError, "#{one} has no public method call")
      end
    end

    # Leaves a stop or a reload to the engine, which drains while this process goes on with the runs that are under way.
    def passing_signals_to(process)
      own = Process.pid
      before = %w[INT TERM HUP].to_h do |name|
        # A process that a handler has forked must end on a signal as usual.
        [name, trap(name) { Process.pid == own ? signal(process, name) : raise(SignalException, name) }]
      end
      yield
    ensure
      before&.each { |name, earlier| trap(name, earlier) }
    end

    def signal(process, name)
      Process.kill(name, process.pid) if process.alive?
    rescue Errno::ESRCH
      nil
    end
  end
end
