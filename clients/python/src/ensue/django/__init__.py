"""The Django app. Add "ensue.django" to INSTALLED_APPS."""
