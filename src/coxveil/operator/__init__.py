"""The operator's side: enrolment, serving and audits."""
