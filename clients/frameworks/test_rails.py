import re
from urllib.parse import urlsplit

from support import postgres_url

MORE_TESTS = """
require "test_helper"

class InATransactionTest < ActiveSupport::TestCase
  include Ensue::Testing

  test "the helper names what it cannot run" do
    Order.create!(product: "mug")
    assert_output(nil, /did not run sales/) { drain }
  end

  test "the query cache swallows no publish, and shows what a sync handler has written" do
    Order.cache do
      assert_equal 0, Reservation.count
      2.times { Ensue.publish("order.placed", data: { product: "mug" }, mode: { ReserveStock => :sync }) }
      assert_equal [2, 2], [published("order.placed").size, Reservation.count]
    end
  end

  test "a rollback in a handler is a failure" do
    Reservation.stub(:create!, ->(*) { raise ActiveRecord::Rollback }) do
      assert_raises(Ensue::HandlerFailed) { Ensue.publish("order.placed", data: {}, mode: :sync) }
    end
    assert_not_published "order.placed"
  end

  test "a time and a decimal keep their digits" do
    data = { at: Time.zone.at(0, 123_456, :usec), price: BigDecimal("0.1234567890123456789"), on: Date.new(2026) }
    Ensue.publish("a", data: data)
    assert_equal '{"at":"1970-01-01T00:00:00.123456Z","price":0.1234567890123456789,"on":"2026-01-01"}',
                 published.first.json
  end

  test "Rails's own objects are taken apart with care" do
    line = Struct.new(:price).new(BigDecimal("1.1"))
    data = { order: Order.new(id: 1, created_at: Time.zone.at(0, 1, :usec)), lines: Set[line], name: "Zoë".b }
    Ensue.publish_all([{ type: "a", data: data }.with_indifferent_access])
    assert_published "a", data: { order: { created_at: "1970-01-01T00:00:00.000001Z" }, name: "Zoë" }
    assert_includes published.first.json, '"lines":[{"price":1.1}]'
    [ActionController::Parameters.new(password: "x"), Object.new, "\\xFF".b].each do |data|
      assert_raises(Ensue::InvalidEvent) { Ensue.publish("b", data: data) }
    end
    ActiveRecord::Base.while_preventing_writes { assert_raises(ActiveRecord::ReadOnlyError) { Ensue.publish("b") } }
  end

  test "the SQL works without the gem's methods" do
    require Rails.root.join("lib/publish_by_sql")
    Order.cache { 2.times { publish_by_sql("a", "s", { by: "O'Zoë ?" }) && publish_by_sql("b", nil, {}, id: "one") } }
    assert_equal [2, 1], [published("a", data: { by: "O'Zoë ?" }).size, published("b").size]
  end
end

class CommittedTest < ActiveSupport::TestCase
  include Ensue::Testing
  self.use_transactional_tests = false
  teardown { [Order, Reservation].each(&:delete_all) }

  2.times do |number|
    test "the engine runs the reducer #{number}" do
      Order.create!(product: "mug")
      drain
      view = Order.connection.adapter_name == "SQLite" ? "ensue_sales" : "ensue.sales"
      assert_equal [["mug", 1]], Order.connection.select_rows("SELECT key, orders FROM #{view}")
    end
  end
end
"""
COUNT = """bin/rails runner 'puts "reserved #{Reservation.count}"'"""
RELOAD = """bin/rails runner 'Rails.application.reloader.reload!; Order.create!(product: "pot")'"""


def test_the_page_leads_to_a_handled_event_and_a_dashboard(project):
    project.environment |= {"GEM_HOME": str(project.folder / "gems"), "PARALLEL_WORKERS": "2", "LANG": "C.UTF-8"}
    project.run("rails new . --minimal --api --skip-bundle --skip-git --skip-listen --skip-puma --quiet")
    # Debian lacks the generated file's other gems.
    project.write("Gemfile", 'gem "rails"\ngem "pg"\ngem "sqlite3"\n')
    if project.database:
        server, name = urlsplit(postgres_url()), project.database
        shared = f"adapter: postgresql, host: {server.hostname}, port: {server.port}, username: {name}"
        shared += ", password: 'p@ss/&= word'"
        databases = f"development: {{ {shared}, database: {name} }}\ntest: {{ {shared}, database: {name}_test }}\n"
        project.write("config/database.yml", databases)

    steps = {
        "Gemfile": lambda: project.database and project.run("bundle install --local; bin/rails db:create"),
        "bin/ensue status": lambda: project.until_output(COUNT, "reserved 1"),
    }
    project.follow("rails.md", "Gemfile", steps)
    assert "reserve-stock" in project.dashboard("bin/ensue")
    project.stop_worker()
    project.run(RELOAD)
    assert "reserved 2" in project.run(COUNT), "the switch to sync needs no worker, and holds after a reload"

    project.write("test/models/more_test.rb", 'require "minitest/mock"' + MORE_TESTS)
    assert "10 runs" in project.run("bin/rails test")
    project.write("db/seeds.rb", 'Order.create!(product: "seed")')
    # On SQLite, db:prepare finds an empty database where there was none, and so does not seed.
    project.run("bin/rails db:drop; bin/rails db:prepare" + ("" if project.database else " db:seed"))
    assert '"seed"' in project.run("bin/ensue export"), "a seed can publish to a new database"
    project.run("bin/rails db:schema:dump")
    assert "ensue" not in (project.folder / "db/schema.rb").read_text()
    project.write("config/initializers/structure.rb", "ActiveRecord::Base.schema_format = :sql\n")
    project.run("bin/rails db:schema:dump")
    structure = (project.folder / "db/structure.sql").read_text()
    assert (bool(re.search("CREATE TABLE.*orders", structure)), "ensue" in structure) == (True, False)
