"""The browser front end of `attncast app`."""
