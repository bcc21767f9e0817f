"""``report.html``, made from the JSON of a run, and the wording that it shares with the terminal."""
