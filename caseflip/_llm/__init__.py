"""What is known of models and their providers: settings, secrets and outages, and the scripted model.

Others may import any file here. Read `settings.py` first. `transport/` sees the HTTP requests of a running case.
"""
