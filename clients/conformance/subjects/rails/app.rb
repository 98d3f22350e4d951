# frozen_string_literal: true

# The subject that uses Rails.

require 'rails'
require 'active_record/railtie'
require 'ensue'
require 'ensue/testing'
require_relative 'open_telemetry'
require_relative 'steps'

url = ENV.fetch('SUBJECT_DATABASE')
ENV['DATABASE_URL'] =
  url.start_with?('sqlite') ? "#{url.sub('sqlite://', 'sqlite3:')}?timeout=60000&pool=4" : "#{url}?pool=4"

# An application with nothing but a database.
class Shop < Rails::Application
  config.load_defaults Rails::VERSION::STRING.to_f
  config.root = Dir.pwd
  config.eager_load = false
  config.logger = Logger.new(nil)
  config.secret_key_base = 'none'
end
Shop.initialize!

# What a handler writes.
class Effect < ActiveRecord::Base
  attr_accessor :on_commit

  after_commit { on_commit&.call }
end

declared = JSON.parse(ENV.fetch('SUBJECT_DECLARATIONS'), symbolize_names: true)
declared[:handlers].each do |name, options|
  Ensue.handler(name, **options) do |event|
    Steps.new.run((event.data['steps'] if event.data.is_a?(Hash)) || [['effect']])
  end
end

# What every version of the reducer shares.
module Totals
  def initial = { total: 0 }

  def call(model, event)
    return Ensue::Reducer::DELETE if event.data['closed']

    model['seen'] = event.id
    model['total'] += event.data.fetch('amount') * self.class.declared.fetch('version', 1)
    model
  end
end
declared[:reducers].each do |options|
  reducer = Class.new(Ensue::Reducer).include(Totals)
  options.each { |option, value| reducer.declare(option, value) }
end

exit Ensue.main(ARGV.drop(1)) unless ARGV.first == 'serve'
$stdout.sync = true
$stdin.each_line do |line|
  results = Rails.application.executor.wrap { Steps.new.run(JSON.parse(line, decimal_class: BigDecimal)) }
  puts Steps.dump(results)
end
