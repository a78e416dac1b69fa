from tests.live import Deployment
from tests.runtime.live.test_live import QUICK


def test_a_worker_runs_in_a_read_only_folder_and_leaves_nothing_in_it(tmp_path, kafka, redis_server, prefix):
    with Deployment(tmp_path, QUICK, kafka.bootstrap, redis_server.url, prefix, partitions=1) as live:
        worker = live.new_worker()
        worker.log.touch()
        worker.folder.chmod(0o555)
        worker.start()
        live.catch_up()
        assert worker.stop() == 0
        assert list(worker.folder.iterdir()) == [worker.log]  # Root may write even here.
