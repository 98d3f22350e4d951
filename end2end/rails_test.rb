# frozen_string_literal: true

# Runs the examples of docs/rails.md. It needs ENSUE_TEST_POSTGRES, and `ensue` on PATH.

require 'active_record'
require 'json'
require 'minitest/autorun'
require 'open3'
require 'pg'
require 'securerandom'
require 'stringio'
require 'tmpdir'
require 'uri'

PAGE = File.read(File.expand_path('../docs/rails.md', __dir__), encoding: 'UTF-8')
SERVER = URI(ENV.fetch('ENSUE_TEST_POSTGRES'))
FOLDER = Dir.mktmpdir
Minitest.after_run { FileUtils.remove_entry(FOLDER) }

# The examples in a language. Each one in Ruby begins with the name of its file.
def examples(language) = PAGE.scan(/^```#{language}\n(.*?)^```/m).flatten

def load_example(name)
  path = File.join(FOLDER, File.basename(name))
  File.write(path, examples('ruby').find { |code| code.start_with?("# #{name}\n") })
  load path
end

def url(role, database) = "postgres://#{role}@#{SERVER.host}:#{SERVER.port}/#{database}"

def administer(sql, database = 'postgres')
  PG.connect(url(SERVER.user, database)) { |admin| admin.exec(sql) }
end

def ensue(*arguments)
  output, status = Open3.capture2('ensue', *arguments)
  raise "ensue #{arguments.join(' ')} failed" unless status.success?

  output
end

Dir.chdir(FOLDER)
File.write('ensue.toml', %([reducers.totals]\nurl = "http://127.0.0.1:9/unused"\nevents = ["order.*"]\n))
%w[lib/ensue.rb app/models/order.rb app/models/total.rb config/initializers/ensue.rb].each { load_example(_1) }
administer('CREATE ROLE shop LOGIN')
administer('CREATE DATABASE shop OWNER shop')
administer(examples('sql').fetch(0), 'shop')
ensue('migrate', '--database', url('ensue', 'shop'))
administer(examples('sql').fetch(1), 'shop')

# What holds on either database.
module Publishing
  def connect(address)
    ActiveRecord::Base.establish_connection(address)
    connection.create_table(:orders, force: true) { |table| table.string :customer }
    Order.reset_column_information
  end

  def connection = ActiveRecord::Base.connection

  def logged(type)
    ensue('export', '--database', @log).lines.map { JSON.parse(_1) }.select { _1['type'] == type }
  end

  def test_an_event_commits_and_rolls_back_with_its_row
    Order.transaction do
      Order.create!(customer: 'rolled back')
      raise ActiveRecord::Rollback
    end
    order = Order.create!(customer: "O'Zoë ?")
    found = logged('order.placed').map { _1.values_at('subject', 'data') }
    assert_equal [["order-#{order.id}", { 'id' => order.id, 'customer' => "O'Zoë ?" }]], found
  end

  def test_the_query_cache_swallows_no_publish_but_an_id_makes_one_of_two
    connection.cache { 2.times { Ensue.publish('cached', nil, {}) && Ensue.publish('named', nil, {}, id: 'one') } }
    assert_equal [2, 1], [logged('cached').size, logged('named').size]
  end

  def test_a_refusal_names_its_cause
    error = assert_raises(ActiveRecord::StatementInvalid) { Ensue.publish('bad', '', {}) }
    assert_includes error.message, 'stream must be 1 to 1000 bytes long'
  end

  def test_a_database_from_schema_rb_publishes_once_the_helper_has_run
    schema = ActiveRecord::SchemaDumper.dump(connection, StringIO.new).string
    refute_includes schema, 'ensue_'
    load_test_database(schema)
    assert_raises(ActiveRecord::StatementInvalid) { Order.create!(customer: 'ada') }
    load_example('test/test_helper.rb')
    events = published_events { Order.create!(customer: 'ada') }
    assert_equal([%w[order.placed ada]], events.map { [_1[:type], _1[:data][:customer]] })
  end

  def load_test_database(schema)
    ActiveRecord::Base.establish_connection(new_test_database)
    File.write('schema.rb', schema)
    capture_io { load './schema.rb' }
  end
end

# As a role that has only the grants of the page.
class PostgresTest < Minitest::Test
  include Publishing

  def setup
    @log = url('ensue', 'shop')
    connect(url('shop', 'shop'))
  end

  def new_test_database
    administer('CREATE DATABASE shop_test OWNER shop')
    ENV['TEST_DATABASE_URL'] = url('shop', 'shop_test')
  end

  def test_select_value_is_swallowed_as_the_page_warns
    connection.cache { 2.times { connection.select_value("SELECT ensue.publish('selected')") } }
    assert_equal 1, logged('selected').size
  end

  def test_the_backup_role_dumps_everything_and_the_application_only_its_own
    administer(examples('sql').fetch(2), 'shop')
    whole, = Open3.capture2('pg_dump', url('backup', 'shop'))
    ['COPY ensue._events', 'COPY public.orders'].each { assert_includes whole, _1 }
    assert_includes Open3.capture2e('pg_dump', url('shop', 'shop')).first, 'permission denied'
    own, = Open3.capture2('pg_dump', '--schema-only', '--exclude-schema=ensue', url('shop', 'shop'))
    assert_includes own, 'CREATE TABLE public.orders'
  end

  def test_models_are_read_through_the_view_and_the_tables_are_closed
    connection.cache do
      assert_nil Total.find_by(key: 'ada')
      administer(%(INSERT INTO ensue._models_totals VALUES (1, 1, 'ada', '{"orders": 2}')), 'shop')
      assert_nil Total.find_by(key: 'ada')
      assert_equal({ 'orders' => 2 }, Total.uncached { Total.find('ada').model })
    end
    error = assert_raises(ActiveRecord::StatementInvalid) { connection.execute('SELECT 1 FROM ensue._events') }
    assert_includes error.message, 'permission denied'
  end
end

# On a file that the application shares with Ensue.
class SqliteTest < Minitest::Test
  include Publishing

  def setup
    file = "#{SecureRandom.hex}.db"
    @log = "sqlite://#{file}"
    ensue('migrate', '--database', @log)
    connect(adapter: 'sqlite3', database: file)
  end

  def new_test_database
    ENV['TEST_DATABASE_URL'] = 'sqlite://test.db'
    { adapter: 'sqlite3', database: 'test.db' }
  end
end
