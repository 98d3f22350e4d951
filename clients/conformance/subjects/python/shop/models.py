from django.db import models


class Effect(models.Model):
    n = models.AutoField(primary_key=True)
    handler = models.TextField()
    event = models.TextField()
    seen = models.TextField()

    class Meta:
        db_table = "effects"
        managed = False
