"""A broker of three RabbitMQ nodes, any one of which may die."""

import json
import signal

import pytest

from coxveil import Federation, Plan, example
from coxveil.analyst.command import Spending
from coxveil.operator.serving.checks import examine
from coxveil_core.wire.amqp import collect_notices, post_notices
from coxveil_core.wire.topology import virtual_host
from coxveil_site.ledger import Ledger
from tests.support.broker import installed_rabbitmq
from tests.support.broker_federation import PATIENCE_SECONDS, Deployment, wait_until

pytestmark = [
    pytest.mark.broker,
    pytest.mark.slow,
    pytest.mark.skipif(installed_rabbitmq() is None, reason="A cluster needs an installed RabbitMQ."),
]
PLAN = Plan("paper").add("n", "count").add("model", "fit", formula=example.FORMULA)


def test_the_death_of_each_node_in_mid_plan_loses_nothing_and_charges_nothing_twice(tmp_path):
    with Deployment(tmp_path, nodes=3, epsilon=1000) as deployment:
        deployment.share_processes()
        deployment.broker.start()
        deployment.start()
        study, home, aggregator = deployment.study, deployment.home("analyst"), deployment.services["aggregator"]
        listing = "list_queues", "-q", "-p", virtual_host(study.roster), "type", "online", "--formatter", "json"

        def every_queue_has_three_replicas():
            queues = json.loads(deployment.broker.run("rabbitmqctl", *listing))
            return {len(queue["online"]) for queue in queues if queue["type"] == "quorum"} == {3}

        owners = [deployment.home(site) for site in study.roster.sites]
        ledgers = [Ledger.open(one.ledger_path, one.identity, one.identity.name, exclusive=False) for one in owners]
        options, rounds, rho = PLAN.options(Spending(20.0), lambda: study.columns), 0, 0.0
        endpoint = home.endpoint(home.membership())

        with deployment.analyst() as analyst:
            # All parties start on the first node and move to the next, so each death cuts connections.
            for node in deployment.broker.nodes:
                deployment.broker.start()
                wait_until(every_queue_has_three_replicas)  # or one more death would leave a queue without a majority
                post_notices(deployment.coordinator.endpoint(study), {"analyst": node.name.encode()})
                job = analyst.submit("private-plan", options, epsilon=20.0, deadline=PATIENCE_SECONDS)
                wait_until(lambda rounds=rounds: ledgers[0].head()[0].totals.queries >= rounds + 2)
                aggregator.process.send_signal(signal.SIGSTOP)  # or the plan might end first
                node.kill()
                reached = ledgers[0].head()[0].totals.queries
                aggregator.process.send_signal(signal.SIGCONT)

                results, notices = Federation(analyst).fetch(job), []
                rounds, rho = rounds + results.rounds, rho + results.privacy.rho_spent
                assert not results.failed, f"{results.failed}\n{deployment.logs()}"
                assert reached < rounds
                for totals in (ledger.head()[0].totals for ledger in ledgers):
                    assert (totals.queries, totals.rho) == (rounds, pytest.approx(rho, rel=1e-12))
                collect_notices(endpoint, notices.append)
                assert notices == [node.name.encode()]

        assert [found.status for found in examine(home, None, 0) if found.check == "broker"] == ["ok", "ok", "warning"]
        for ledger in ledgers:
            ledger.close()
