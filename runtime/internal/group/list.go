package group

// links make a T a member of at most one list, without an allocation.
type links[T any] struct{ prev, next *T }

// A list is a queue that also allows removal from the middle.
type list[T any, P interface {
	*T
	link() *links[T]
}] struct {
	front, back *T
	len         int
}

func (it *item) link() *links[item] { return &it.links }
func (l *lane) link() *links[lane]  { return &l.links }

func (l *list[T, P]) pushBack(x *T)  { l.insert(x, l.back, nil) }
func (l *list[T, P]) pushFront(x *T) { l.insert(x, nil, l.front) }

func (l *list[T, P]) moveToFront(x *T) {
	l.remove(x)
	l.pushFront(x)
}

func (l *list[T, P]) insert(x, prev, next *T) {
	l.join(prev, x)
	l.join(x, next)
	l.len++
}

func (l *list[T, P]) remove(x *T) {
	at := P(x).link()
	l.join(at.prev, at.next)
	*at = links[T]{}
	l.len--
}

// join makes b follow a, where nil stands for the list's end.
func (l *list[T, P]) join(a, b *T) {
	if a == nil {
		l.front = b
	} else {
		P(a).link().next = b
	}
	if b == nil {
		l.back = a
	} else {
		P(b).link().prev = a
	}
}
