from django.db import connection, transaction
from steps import Steps

from .models import Effect


class DjangoSteps(Steps):
    def extra(self):
        return {}

    def transaction(self):
        return transaction.atomic()

    def sql(self, text):
        with connection.cursor() as cursor:
            cursor.execute(text)

    def driver(self, method):
        getattr(connection.connection, method)()

    def reconnect(self):
        connection.close()
        connection.connect()

    def after_commit(self, steps):
        transaction.on_commit(lambda: self.run(steps))

    def release(self):
        pass

    def effect(self):
        handler, event, seen = self.row()
        # This write is in a block of its own, as much of the ORM's work is.
        with transaction.atomic():
            Effect.objects.create(handler=handler, event=event, seen=seen)


steps = DjangoSteps()
steps.declare()
