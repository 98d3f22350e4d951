# frozen_string_literal: true

module Ensue
  # The class methods by which a handler or a reducer declares its options. The engine checks those, so that every
  # client has the same rules and messages.
  module Declarations
    LISTS = %w[events key indexes number_indexes].freeze

    class << self
      # Every subclass of Handler and Reducer, in the order in which they were defined.
      def classes = @classes ||= []

      # Returns the subclasses of one of the two, without those that only hold what others inherit.
      def of(base)
        all = classes.select { _1 < base }
        all.reject { |one| !one.declared.key?('events') && all.any? { _1 < one } }
      end

      def handlers = of(Handler).to_h { [_1.declared['name'], _1] }

      # Drops the classes that Rails has unloaded.
      def forget_unloaded = classes.select! { _1.name.nil? || _1.name.safe_constantize.equal?(_1) }
    end

    # Sets the name that the place in the log is stored under. The default for Shop::SendMail is "shop-send-mail".
    def named(name) = declare(:name, name)

    def declare(option, value)
      @declared = nil
      own_options[option.to_s] = plain(LISTS.include?(option.to_s) ? Array(value).flatten : value)
    end

    # Returns the options as the engine is told them. A subclass inherits all but the name.
    def declared
      @declared ||= begin
        inherited = superclass.respond_to?(:declared) ? superclass.declared : {}
        inherited.merge('name' => name.to_s.underscore.tr('_/', '--')).merge(own_options).compact
      end
    end

    private

    def own_options = @own_options ||= {}

    def define_options(*options)
      options.each do |option|
        define_singleton_method(option) { |first, *more| declare(option, more.empty? ? first : [first, *more]) }
      end
    end

    def inherited(subclass)
      super
      Declarations.classes << subclass
    end

    def plain(value)
      case value
      when ActiveSupport::Duration then value.to_f
      when Symbol then value.to_s
      when Array then value.map { plain(_1) }
      else value
      end
    end
  end
end
