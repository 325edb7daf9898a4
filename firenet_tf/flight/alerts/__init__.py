"""Delivers alerts to a webhook, and to TAK as Cursor on Target."""
