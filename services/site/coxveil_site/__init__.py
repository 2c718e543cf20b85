"""The site: it holds the patient rows, and decides by its own policy and ledger what may leave."""
