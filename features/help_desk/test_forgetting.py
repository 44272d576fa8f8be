from .replies import AskForReply, Recipient, ReplyRequested, recipient
from .tickets import Ticket

printer = Ticket.ref("k-1")
scanner = Ticket.ref("k-2")


def test_a_forgotten_customer_leaves_no_address_behind(story):
    story.given(scanner, AskForReply("bob", "bob@example.org"))
    story.when(printer, AskForReply("ada", "ada@example.org")).then(printer, ReplyRequested("ada", "ada@example.org"))
    story.query(recipient, Recipient("ada", "ada@example.org"), "k-1")

    story.forget("ada")

    assert story.app.events(printer) == [ReplyRequested("ada", None)]
    story.query(recipient, Recipient("ada", None), "k-1")
    story.query(recipient, Recipient("bob", "bob@example.org"), "k-2")


def test_a_form_that_is_sent_again_does_not_bring_the_address_back(story):
    form = AskForReply("ada", "ada@example.org")
    story.when(printer, form, command_id="form-1").then(printer, ReplyRequested("ada", "ada@example.org"))
    story.forget("ada")
    story.when(printer, form, command_id="form-1").then(printer)
    story.query(recipient, Recipient("ada", None), "k-1")
