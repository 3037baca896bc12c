# Each module uses only the ones before it.
