# frozen_string_literal: true

require 'rails/generators'

module Ensue
  # `bin/rails generate ensue:install`.
  class InstallGenerator < Rails::Generators::Base
    desc "Creates bin/ensue, which is Ensue's command line with this application's handlers, reducers and database"

    def create_command
      create_file 'bin/ensue', <<~RUBY
        #!/usr/bin/env ruby
        require_relative "../config/environment"

        exit Ensue.main(ARGV)
      RUBY
      chmod 'bin/ensue', 0o755, verbose: false if behavior == :invoke
    end
  end
end
