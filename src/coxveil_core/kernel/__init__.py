"""All that ε rests on. It imports no analysis, driver, cipher or transport."""
