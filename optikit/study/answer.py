from optikit.study.dispatcher import Dispatcher
from optikit.study.store import Store
from optikit.study.study import Study


def work_out_answers(study: Study, store: Store, dispatcher: Dispatcher) -> None:
    pass
