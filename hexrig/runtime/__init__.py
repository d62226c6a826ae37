"""What every running part needs: settings, logs, the cache, the broker and HTTP to the service."""
