# frozen_string_literal: true

Gem::Specification.new do |gem|
  gem.name = 'ensue'
  gem.version = '0.1.0'
  gem.summary = 'Handlers, reducers and timers for Rails, on the SQLite or PostgreSQL you already have'
  gem.authors = ['The Ensue project']
  gem.licenses = %w[MIT Apache-2.0]
  gem.required_ruby_version = '>= 3.1'
  gem.metadata['rubygems_mfa_required'] = 'true'
  gem.files = Dir['{lib,libexec,sig}/**/*', 'LICENSE-*', base: __dir__].select { File.file?(File.join(__dir__, _1)) }
  # `make dist` puts the engine in libexec. Without it, the gem looks on PATH.
  gem.platform = Gem::Platform::CURRENT if gem.files.include?('libexec/ensue')
  gem.add_dependency 'activerecord', '>= 6.1'
end
