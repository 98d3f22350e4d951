# frozen_string_literal: true

require 'active_record'
require 'active_support/core_ext/string/inflections'
require 'bigdecimal'
require 'json'
require 'time'
require 'zlib'

%w[errors values event declarations handler reducer database driver guard tracing current_run run request inline
   publishing run_hooks run_transaction async_run folding worker engine].each { require_relative "ensue/#{_1}" }
require_relative 'ensue/railtie' if defined?(Rails::Railtie)

# Ensue runs everything that should follow a write, on the SQLite or PostgreSQL that you already have.
#
#   class ReserveStock < Ensue::Handler
#     events "order.placed"
#     def call(event) = Stock.reserve(event.data["product"])
#   end
#
#   Ensue.publish("order.placed", stream: "order-42", data: { product: "mug" })
module Ensue
  extend Publishing

  class << self
    # The name of the ActiveRecord class whose database has the log. The default is "ActiveRecord::Base".
    attr_accessor :record_class

    # How many handlers a worker runs at once. The default is the size of the connection pool.
    attr_accessor :threads

    # Declares a block as a handler. The options are those of Ensue::Handler.
    def handler(name, **options, &block)
      # Code that is loaded again declares its block again.
      Declarations.classes.delete(blocks[[name, block.source_location]])
      blocks[[name, block.source_location]] = Class.new(Handler) do
        named name
        options.each { |option, value| declare(option, value) }
        define_method(:call) { |event| block.call(event) }
      end
    end

    # Returns the run of the handler that is calling, or nil outside a handler.
    def current_run = Run.current

    # Runs Ensue's command line with the application's handlers, reducers and database. Returns the exit status.
    def main(arguments)
      Rails.application.eager_load! if defined?(Rails.application) && Rails.application
      Engine.new.command(arguments)
    rescue SetupError => e
      warn "error: #{e.message}"
      1
    end

    private

    def blocks = @blocks ||= {}
  end

  private_constant :AsyncRun, :CurrentRun, :Database, :Declarations, :Driver, :Engine, :Folding, :Guard, :Inline,
                   :Publishing, :Request, :RunEnded, :RunHooks, :RunTransaction, :Tracing, :Values, :Worker
end
