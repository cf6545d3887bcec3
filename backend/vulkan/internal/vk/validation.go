package vk

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

const validationLayer = "VK_LAYER_KHRONOS_validation"

// maxMessages bounds a log: after the first few, messages are mostly echoes.
const maxMessages = 8

// Log collects the validation layer's errors and warnings.
type Log struct {
	mu       sync.Mutex
	messages []string
}

// Take empties the log, which may be nil, and returns what it held as an error.
func (l *Log) Take() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.messages) == 0 {
		return nil
	}
	err := fmt.Errorf("validation layer: %s", strings.Join(l.messages, "\n"))
	l.messages = nil
	return err
}

// logs maps the handle of each validating instance to its *Log.
var logs sync.Map

// callback serves every instance, since a process can make only so many.
var callback = sync.OnceValue(func() uintptr {
	return newCallback(func(_, _ uintptr, data *debugUtilsMessengerCallbackDataEXT, instance uintptr) uintptr {
		found, ok := logs.Load(instance)
		if !ok || data.PMessage == nil {
			return 0
		}
		message := goString(data.PMessage)
		if data.PMessageIDName != nil {
			message = goString(data.PMessageIDName) + ": " + message
		}
		l := found.(*Log)
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.messages) < maxMessages {
			l.messages = append(l.messages, message)
		}
		return 0
	})
})

// addValidation asks for the layer, with its checks of synchronization.
func (l *loader) addValidation(info *instanceCreateInfo) error {
	layer := cString(validationLayer)
	offered, err := l.extensions(layer)
	if errors.Is(err, result(errorLayerNotPresent)) {
		return ErrNoValidation
	}
	if err != nil {
		return err
	}
	info.EnabledLayerCount, info.PpEnabledLayerNames = 1, &layer

	// The layer reads its settings whether or not their extension is enabled,
	// and a loader older than that extension refuses to enable it.
	if slices.Contains(offered, extLayerSettingsExtensionName) {
		var settings []layerSettingEXT
		for _, name := range []string{"validate_sync", "syncval_shader_accesses_heuristic"} {
			settings = append(settings, layerSettingEXT{layer, cString(name), layerSettingTypeBool32EXT, 1, new(uint32(1))})
		}
		info.PNext = unsafe.Pointer(&layerSettingsCreateInfoEXT{
			SType:        structureTypeLayerSettingsCreateInfoEXT,
			SettingCount: uint32(len(settings)),
			PSettings:    &settings[0],
		})
	}
	return nil
}

// listen sends the layer's messages to the instance's log.
func (in *Instance) listen(l *loader) error {
	err := resolve(&l.getProcAddr, in.handle, map[string]*proc{
		"vkCreateDebugUtilsMessengerEXT":  &in.createMessenger,
		"vkDestroyDebugUtilsMessengerEXT": &in.destroyMessenger,
	})
	if err != nil {
		return err
	}
	logs.Store(in.handle, in.log)
	in.messenger, err = create(&in.createMessenger, in.handle, &debugUtilsMessengerCreateInfoEXT{
		SType:           structureTypeDebugUtilsMessengerCreateInfoEXT,
		MessageSeverity: debugUtilsMessageSeverityWarningBitEXT | debugUtilsMessageSeverityErrorBitEXT,
		MessageType:     debugUtilsMessageTypeValidationBitEXT | debugUtilsMessageTypePerformanceBitEXT,
		PfnUserCallback: callback(),
		PUserData:       in.handle,
	})
	return err
}
